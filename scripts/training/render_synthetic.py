"""Add the project's synthetic hands, with exact labels, to a training folder.

python scripts/training/render_synthetic.py DIRECTORY
"""

import argparse
from pathlib import Path

import numpy as np
from annotations import Record, read_records, write_records
from PIL import Image

from gesturetorch.data.synthetic import SceneOptions, figures
from gesturetorch.data.synthetic.postures import GESTURES, pose_joints
from gesturetorch.data.synthetic.scene import Scene, orientation

# The tests, the demo and the documentation use small seeds, so they see other scenes.
_SEED = 900_001
_SIZES = ((128, 128), (192, 256), (256, 256), (160, 160), (256, 192))


def render_record(directory: Path, index: int) -> Record:
    """Render one scene, write its image and mask, and return its record."""
    random = np.random.default_rng((_SEED, index))
    has_face, has_hand, skin_wall = (random.random(3) < (0.35, 0.88, 0.15)).tolist()
    options = SceneOptions(
        scale=(0.25, 0.6) if has_face else (0.3, 0.9),
        clutter=(0, 1),
        turn=(-30, 30),
        left=None,
        face=has_face,
        skin_wall=skin_wall,
    )
    scene = Scene(_SIZES[index % len(_SIZES)], options, (_SEED, index))
    layers = scene.face(-scene.side, np.zeros(2))
    faces = [np.concatenate(figures.bounds(layer[:1])).round(1).tolist() for layer in layers]
    gesture = str(random.choice(GESTURES))
    joints, matrix = pose_joints(gesture, scene.rng), orientation(scene.turn, scene.left)
    figure = figures.hand_figure(joints, scene.skin, figures.HAND)
    wrist = scene.settle([figure], matrix, scene.side if has_face else 0, np.zeros(2))
    pixels, parts = scene.render(layers + (scene.arm(figure, matrix, wrist) if has_hand else []))

    name = f"synthetic/{index:05}"
    mask = Image.fromarray((parts == figures.HAND).astype(np.uint8))
    mask.save(directory / f"masks/{name}.png")
    Image.fromarray(pixels.transpose(1, 2, 0)).save(directory / f"{name}.jpg", quality=95)
    # MediaPipe's order: the wrist, the thumb, then the fingers.
    points = np.vstack([joints[1, :1], joints[4, 1:], *joints[:4, 1:]])
    hand = {
        "box": mask.getbbox(),
        "keypoints": ((points @ matrix)[:, :2] * (scene.unit, -scene.unit) + wrist).tolist(),
        "handedness": float(not scene.left),
        "gesture": f"synthetic/{gesture}",
    }
    return {
        "file": f"{name}.jpg",
        "source": "synthetic",
        "split": "train",
        "mask": f"masks/{name}.png",
        "hands": [hand] if has_hand else [],
        "faces": faces,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--count", type=int, default=1500)
    arguments = parser.parse_args()
    directory = arguments.directory
    for name in ("synthetic", "masks/synthetic"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    records = [record for record in read_records(directory) if record.get("source") != "synthetic"]
    write_records(
        directory, records + [render_record(directory, i) for i in range(arguments.count)]
    )


if __name__ == "__main__":
    main()
