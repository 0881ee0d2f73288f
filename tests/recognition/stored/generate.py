"""Write the format 2 fixtures in this directory, with their inputs and expected outputs.

The fixtures stand for files that users already have, so only commit 66617bb may generate them:

    PYTHONPATH=CHECKOUT_OF_66617bb python tests/recognition/stored/generate.py

The options keep the files small. Each default is exercised by at least one model.
"""

import json
from pathlib import Path

import torch

from gesturetorch import GestureRecognizer
from gesturetorch.data import write_image
from gesturetorch.data.synthetic import ClipOptions, SceneOptions, synthetic_clip, synthetic_hands
from gesturetorch.tracking import predict_clip, train_on_clips
from gesturetorch.tracking.clips import sample_clip

DIRECTORY = Path(__file__).parent
GESTURES = ("0", "5")
CLOSE_UP = SceneOptions(skin_tone=(0.1, 0.4), clutter=0.1, noise=0, sleeve=True)
SCENE = SceneOptions(scale=(0.3, 0.36), face=True)


def write_stack(name, images):
    """Write ``(N, 3, H, W)`` images as one PNG of ``N * H`` rows, and return its JSON entry."""
    write_image(DIRECTORY / f"{name}.png", torch.cat(list(images), 1))
    return {"file": f"{name}.png", "count": len(images)}


def render_clip(label, seed, **options):
    options = ClipOptions(**{"clutter": 0.2, "skin_tone": 0.4, "noise": 0, **options})
    return synthetic_clip(label, 6, seed=seed, options=options).frames


def render_two_hand_clip(label, seed):
    return render_clip("5", seed, second_hand=label, sway=0.3, clutter=0.0, sleeve=False)


def save_and_load(name, model, **options):
    model.save(DIRECTORY / f"{name}.safetensors")
    return GestureRecognizer.load(DIRECTORY / f"{name}.safetensors", **options)


def record_prediction(model, images, boxes):
    prediction = model.predict(images, boxes)
    return {
        "labels": prediction.labels,
        "scores": prediction.scores.tolist(),
        "boxes": prediction.boxes.tolist(),
        "log_probabilities": model(images, boxes).tolist(),
    }


def record_photos(model, name, photos):
    return {
        "images": write_stack(name, photos.images),
        "given_boxes": photos.boxes.tolist(),
        "with_boxes": record_prediction(model, photos.images, photos.boxes),
        "without_boxes": record_prediction(model, photos.images, None),
    }


def record_clips(model, name, input_name, clips):
    records = []
    for index, frames in enumerate(clips):
        sample = sample_clip(model, frames, int(model.postures.hands))
        views = sample.views[::3]
        fingers = None if sample.fingers is None else sample.fingers[::3]
        planes = views.flatten(0, 2)[:, None].expand(-1, 3, -1, -1)
        records.append(
            {
                "frames": write_stack(f"{input_name}-{index}", frames),
                "views": write_stack(f"{name}-views-{index}", planes),
                "views_shape": list(views.shape),
                "fingers": None if fingers is None else fingers.tolist(),
                "margins": model.postures(views, fingers).tolist(),
                "hand": predict_clip(model, frames)._asdict(),
            }
        )
    return records


def generate_photo_models():
    close_ups = [synthetic_hands(n, GESTURES, (96, 96), n, CLOSE_UP) for n in (6, 4)]
    scenes = [synthetic_hands(4, GESTURES, (128, 160), seed, SCENE) for seed in (0, 1)]
    records = {}
    for name, options in {
        "svm-kernel": {"augment": False, "mirror": False},
        "sparse-kernel": {"classifier": "sparse", "crop_size": 16, "mirror": True},
        "paper-1": {"preset": "paper"},
    }.items():
        model = GestureRecognizer(**options).fit(close_ups[0].images, close_ups[0].labels)
        records[name] = record_photos(save_and_load(name, model), "close-ups", close_ups[1])
    model = GestureRecognizer(crop_size=16).fit(scenes[0].images, scenes[0].labels, scenes[0].boxes)
    records["refiner"] = record_photos(save_and_load("refiner", model), "scenes", scenes[1])
    model = GestureRecognizer.load(DIRECTORY / "photos-format-1.safetensors")
    records["photos-format-1"] = record_photos(model, "scenes", scenes[1])
    features = torch.nn.AvgPool2d(8)
    model = GestureRecognizer(features=features, locate="whole", augment=False, mirror=False)
    model.fit(close_ups[0].images, close_ups[0].labels)
    model = save_and_load("custom-features", model, features=features)
    records["custom-features"] = record_photos(model, "close-ups", close_ups[1])
    return records


def generate_clip_models():
    one_hand = [render_clip(label, seed) for seed, label in enumerate("252525")]
    two_hands = [render_two_hand_clip(label, seed) for seed, label in enumerate("131313")]
    small = {"crop_size": 16, "locate": "whole"}
    records = {}
    for name, input_name, clips, labels, options in [
        ("one-hand", "one-hand", one_hand, ["2", "5"] * 2, small),
        ("two-hands", "two-hands", two_hands, [6, 8] * 2, small),
        ("paper-2", "one-hand", one_hand, ["2", "5"] * 2, {"preset": "paper"}),
    ]:
        model = save_and_load(name, train_on_clips(clips[:4], labels, **options))
        records[name] = record_clips(model, name, input_name, clips[4:])
    model = GestureRecognizer.load(DIRECTORY / "clips-format-1.safetensors")
    records["clips-format-1"] = record_clips(model, "clips-format-1", "one-hand", one_hand[4:])
    return records


if __name__ == "__main__":
    expected = {"photos": generate_photo_models(), "clips": generate_clip_models()}
    rounded = json.loads(json.dumps(expected), parse_float=lambda text: round(float(text), 5))
    (DIRECTORY / "expected.json").write_text(json.dumps(rounded) + "\n")
