"""``gesturetorch demo``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from gesturetorch.cli import options
from gesturetorch.cli.display import say, show
from gesturetorch.cli.progress import Meter
from gesturetorch.cli.scores import show_accuracy

if TYPE_CHECKING:
    import torch

    from gesturetorch.data.outputs import OutputGuard

_TRAINING, _TESTING, _DRAWN = 60, 40, 15


def demo(
    out: Annotated[Path, options.folder_option("Where to save the results.")] = Path(
        "gesturetorch-demo"
    ),
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Detect, segment, train, predict and track on synthetic hands, and save a contact sheet."""
    from gesturetorch.batch.options import RunOptions
    from gesturetorch.data.outputs import OutputGuard

    with OutputGuard(overwrite) as guard:
        _run_demo(out, guard, RunOptions(device).local_device())


def _run_demo(out: Path, guard: "OutputGuard", device: "torch.device") -> None:
    import torch

    import gesturetorch as gt
    from gesturetorch.cli.clips import demo_clip
    from gesturetorch.data.images import write_image
    from gesturetorch.data.output_kinds import FIGURE, MODEL, SYNTHETIC_PHOTO
    from gesturetorch.data.synthetic import PAPER_GESTURES, synthetic_hands
    from gesturetorch.evaluation.classification import Confusion, label_text
    from gesturetorch.evaluation.overlap import iou
    from gesturetorch.evaluation.sheets import Tile, draw_contact_sheet
    from gesturetorch.segmentation.hands import segment_hand_instances

    model_path, photos = out / "synthetic.safetensors", out / "synthetic-photos"
    guard.claim_file(model_path, MODEL)
    guard.claim_file(out / "contact-sheet.png", FIGURE)
    guard.claim_file(out / "clip-sheet.png", FIGURE)
    say(f"Drawing {_TRAINING + _TESTING} synthetic hands. None of them is a real photo.")
    training, testing = synthetic_hands(_TRAINING, seed=0), synthetic_hands(_TESTING, seed=1)
    photo_paths = [photos / f"{testing.labels[index]}/{index}.png" for index in range(_DRAWN)]
    for path in photo_paths:
        guard.claim_file(path, SYNTHETIC_PHOTO)

    hands = [
        x.to("cpu") for x in segment_hand_instances(testing.images.to(device), include_forearm=True)
    ]
    masks = torch.stack([x.mask for x in hands])
    show(f"Mean IoU of {_TESTING} synthetic masks: {iou(masks, testing.masks).mean():.3f}")

    with Meter() as meter:
        model = gt.GestureRecognizer().to(device)
        model.fit(training.images.to(device), training.labels, training.boxes, meter.update)
    found = model.predict(testing.images.to(device))
    show_accuracy("Accuracy on new synthetic hands", Confusion(testing.labels, found.labels))

    model.save(model_path)
    tiles = []
    for index, path in enumerate(photo_paths):
        image, true, label = testing.images[index], testing.labels[index], found.labels[index]
        write_image(path, image, note={"kind": SYNTHETIC_PHOTO.name})
        caption = f"{label_text(label)} {found.scores[index]:.2f}"
        box = found.boxes[index].tolist()
        tiles.append(
            Tile(
                image,
                caption,
                masks[index],
                None,
                box,
                label != true,
                hands[index].detections.keypoints,
            )
        )
    title = "Synthetic hands: masks, keypoints, boxes and predicted labels"
    draw_contact_sheet(out / "contact-sheet.png", tiles, title, len(PAPER_GESTURES))
    show(f"Contact sheet: {out / 'contact-sheet.png'}")
    demo_clip(model, out / "clip-sheet.png", device)
    say(f"Next, try: gesturetorch predict {model_path} {photos}")
