"""grabcut and segment_hands beside cv2.grabCut."""

from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, mean

from benchmarks.photos import Photo, boxed_photos, hand_photos, opencv_grabcut
from benchmarks.timing import report, timed
from torch import Tensor

import gesturetorch as gt


def run(data: Path) -> None:
    boxed, hands = list(boxed_photos(data)), list(hand_photos(data))
    _compare(
        "grabcut from a box", boxed, lambda p, preset: gt.grabcut(p.image, p.box, None, preset)
    )
    _compare(
        "segment_hands",
        hands,
        lambda p, preset: gt.segment_hands(p.image, preset, include_forearm=True),
    )


def _compare(work: str, photos: list[Photo], segment: Callable[[Photo, str], Tensor]) -> None:
    segment(photos[0], "default")
    methods = {
        "default": lambda photo: segment(photo, "default"),
        "cv2.grabCut": lambda photo: opencv_grabcut(photo.image, photo.box),
        "paper": lambda photo: segment(photo, "paper"),
    }
    times = {}
    for name, method in methods.items():
        masks, times[name] = zip(*(timed(method, photo) for photo in photos), strict=True)
        scores = [photo.iou(mask) for photo, mask in zip(photos, masks, strict=True)]
        unseen = [score for score, photo in zip(scores, photos, strict=True) if photo.held_out]
        held_out = f", {mean(unseen):.3f} on {len(unseen)} held out" if unseen else ""
        print(f"{name}: IoU {mean(scores):.3f} on {len(scores)}{held_out}")
    theirs = times.pop("cv2.grabCut")
    for name, ours in times.items():
        note = f"geometric mean {geometric_mean(theirs) / geometric_mean(ours):.1f}×"
        report(f"{work}, {name}", mean(ours), "cv2.grabCut", mean(theirs), note)
