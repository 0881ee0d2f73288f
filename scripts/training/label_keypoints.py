"""Add model-labelled keypoints, handedness and face boxes to a training folder.

    python scripts/training/label_keypoints.py DIRECTORY

It needs mediapipe==0.10.14 and Pillow, and neither torch nor gesturetorch. It is resumable.
"""

import argparse
import random
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import mediapipe
import numpy as np
from annotations import Record, compute_fraction_inside, read_records, write_records
from cropping import crop_square
from PIL import Image

_CROP_SIZE, _CROP_SCALE = 224, 2.2
# MediaPipe's keypoints are unreliable on hands with a shorter side than this, in pixels.
_MIN_HAND_SIDE = 32


def label_hand(image: Image.Image, hand: Record, model: Any) -> None:
    """Run MediaPipe Hands on a crop around ``hand``, and store a result that fits its box."""
    x0, y0, x1, y1 = hand["box"]
    side = max(x1 - x0, y1 - y0)
    if side < _MIN_HAND_SIDE and "keypoints" not in hand:
        return
    extent = side * _CROP_SCALE
    left, top = (x0 + x1 - extent) / 2, (y0 + y1 - extent) / 2
    crop = crop_square(image, np.array([left, top]), extent, _CROP_SIZE)
    result = model.process(np.asarray(crop))
    if not result.multi_hand_landmarks:
        return
    keypoints = [
        [round(left + point.x * extent, 1), round(top + point.y * extent, 1)]
        for point in result.multi_hand_landmarks[0].landmark
    ]
    if compute_fraction_inside(keypoints, hand["box"]) > 0.85:
        label = result.multi_handedness[0].classification[0]
        # MediaPipe assumes a mirrored image, so its "Left" is a right hand in a normal photo.
        hand["handedness"] = round(label.score if label.label == "Left" else 1 - label.score, 3)
        hand["keypoints"] = keypoints


def detect_faces(image: Image.Image, model: Any) -> list[list[float]]:
    """Return the face boxes of ``image``, in pixels."""
    found = model.process(np.asarray(image)).detections or []
    boxes = [face.location_data.relative_bounding_box for face in found]
    corners = [(x.xmin, x.ymin, x.xmin + x.width, x.ymin + x.height) for x in boxes]
    return (np.reshape(corners, (-1, 4)) * (image.size * 2)).round(1).tolist()


@cache
def load_models() -> tuple[Any, Any]:
    """Load the hand and face models, once in each process."""
    solutions = mediapipe.solutions
    return (
        solutions.hands.Hands(
            static_image_mode=True, max_num_hands=1, min_detection_confidence=0.3
        ),
        solutions.face_detection.FaceDetection(0.6, model_selection=1),
    )


def label_record(directory: Path, record: Record) -> Record:
    hand_model, face_model = load_models()
    image = Image.open(directory / record["file"]).convert("RGB")
    for hand in record["hands"]:
        if "handedness" not in hand:
            label_hand(image, hand, hand_model)
    return record | {"faces": [] if record.get("cropped") else detect_faces(image, face_model)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    records = read_records(arguments.directory)
    pending = [record for record in records if "faces" not in record]
    # In random order, the labels of an interrupted run cover every source and gesture.
    random.Random(0).shuffle(pending)
    with get_context("spawn").Pool(arguments.workers) as pool:
        results = pool.imap(partial(label_record, arguments.directory), pending, chunksize=8)
        for index, (record, result) in enumerate(zip(pending, results, strict=True), 1):
            record.update(result)
            if index % 1000 == 0 or index == len(pending):
                write_records(arguments.directory, records)
                print(f"{index} of {len(pending)} images", flush=True)


if __name__ == "__main__":
    main()
