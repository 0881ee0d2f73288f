"""detect_hands and segment_hands on photos of whole people, beside MediaPipe."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from statistics import mean

import torch
import torch.nn.functional as F
from benchmarks.photos import hand_photos
from benchmarks.timing import mediapipe_seconds, report, timed
from kornia.color import rgb_to_lab
from kornia.filters import gaussian_blur2d
from torch import Tensor

import gesturetorch as gt
from gesturetorch.data import read_boxes, read_image, read_mask
from gesturetorch.evaluation import iou
from gesturetorch.ops.boxes import box_iou
from gesturetorch.segmentation.hands import segment_hand_instances
from gesturetorch.segmentation.quality import mask_quality

_DEGRADATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gray": lambda image: image.float().mean(0).expand_as(image).byte(),
    "dimmed to 0.3": lambda image: (image * 0.3).byte(),
    "blurred, sigma 2": lambda image: gaussian_blur2d(image[None] / 255, 13, (2.0, 2.0))[0],
}


def run(data: Path, mediapipe: Path | None) -> None:
    directory = data / "rooms" / "test"
    images = {
        x.relative_to(directory).as_posix(): read_image(x) for x in sorted(directory.glob("*/*"))
    }
    report_boxes(images, read_boxes(data / "rooms" / "test-boxes.csv"))
    report_masks(data, images)
    report_hand_free_photos(data / "gulshan151" / "images")
    if mediapipe:
        report_keypoints(images, directory, mediapipe)
        report_times(list(images.values()), mediapipe_seconds(mediapipe, directory, 2))


def report_boxes(images: dict[str, Tensor], boxes: dict) -> None:
    def compute_hits(degrade: Callable[[Tensor], Tensor]) -> Tensor:
        found = gt.detect_hands([degrade(images[name]) for name in boxes], max_hands=2)
        truths = torch.tensor(list(boxes.values())).float()[:, None]
        pairs = zip(found, truths, strict=True)
        return torch.stack([(box_iou(x.boxes, truth) >= 0.5).any() for x, truth in pairs]).float()

    hits = compute_hits(torch.clone)
    print(f"box among the best two at IoU 0.5: {hits.mean():.3f} of {len(hits)}")
    lightness = torch.tensor([_measure_lightness(images[name], box) for name, box in boxes.items()])
    thirds = [f"{hits[third].mean():.3f}" for third in lightness.argsort().tensor_split(3)]
    print("  by thirds of skin lightness, dark to light:", *thirds)
    for name, degrade in _DEGRADATIONS.items():
        print(f"  {name}: {compute_hits(degrade).mean():.3f}")


def _measure_lightness(image: Tensor, box: list[float]) -> float:
    """Return the median L* of the central half of ``box``, which mixes skin tone and light."""
    x0, y0, x1, y1 = map(int, box)
    dx, dy = (x1 - x0) // 4, (y1 - y0) // 4
    return float(rgb_to_lab(image[:, y0 + dy : y1 - dy, x0 + dx : x1 - dx] / 255)[0].median())


def score_mask(mask: Tensor, truth: Tensor) -> tuple[float, bool]:
    """Return the IoU within 0.7 √area of ``truth``, and whether ``mask`` is usable."""
    area = float(truth.sum())
    near = gt.ops.distance_transform(~truth) <= 0.7 * area**0.5
    near_iou = float(iou(mask & near, truth))
    return near_iou, near_iou > 0.7 and float((mask & ~near).sum()) <= 1.5 * area


def report_masks(data: Path, images: dict[str, Tensor]) -> None:
    paths = sorted((data / "rooms" / "test-masks").glob("*/*"))
    photos = [images[f"{path.parent.name}/{path.stem}.jpg"] for path in paths]
    truths, found = [read_mask(path).mask for path in paths], segment_hand_instances(photos)
    masks = [hands.mask for hands in found]
    for name, chosen in {
        "network": [x.detections.masks.any(0) for x in found],
        "cut": masks,
    }.items():
        ious, usable = zip(*map(score_mask, chosen, truths), strict=True)
        print(
            f"{name}: IoU near the hand {mean(ious):.3f}, usable {mean(usable):.3f} of {len(ious)}"
        )

    close_ups = list(hand_photos(data))
    found += segment_hand_instances([photo.image for photo in close_ups], include_forearm=True)
    ious += tuple(
        x.iou(hands.mask) for x, hands in zip(close_ups, found[len(paths) :], strict=True)
    )
    photos, masks = photos + [x.image for x in close_ups], [hands.mask for hands in found]
    qualities = {
        "report": torch.stack([hands.quality for hands in found]),
        "mask_quality": mask_quality(photos, masks),
    }
    bad = torch.tensor(ious) < 0.5
    for name, quality in qualities.items():
        count = bad[quality.argsort()[: len(bad) // 5]].sum()
        ranks = torch.stack([quality, torch.tensor(ious)]).argsort().argsort().float()
        print(
            f"{name}: the lowest fifth of {len(bad)} holds {count} of {bad.sum()} masks under "
            f"0.5 IoU; rank correlation {ranks.corrcoef()[0, 1]:.2f}"
        )


def report_hand_free_photos(directory: Path) -> None:
    names = Path(__file__).with_name("photos_with_people.txt").read_text().splitlines()
    paths = [path for path in sorted(directory.iterdir()) if path.stem not in names]
    masked = [path.stem for path in paths if gt.segment_hands(read_image(path)).any()]
    print(f"photos without people that get a mask: {len(masked)} of {len(paths)}", *masked)


def report_keypoints(images: dict[str, Tensor], directory: Path, python: Path) -> None:
    command = [python, "-P", Path(__file__).with_name("mediapipe_hands.py"), directory]
    peer = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    errors, agreements = [], []
    for name, hands in zip(images, gt.detect_hands(list(images.values())), strict=True):
        for other in peer[name]:
            points = torch.tensor(other["keypoints"])
            overlaps = F.pad(
                box_iou(torch.cat(points.aminmax(dim=0))[None], hands.boxes)[0], (0, 1)
            )
            if overlaps.max() > 0.3:
                hand = hands[int(overlaps.argmax())]
                side = (hand.boxes[0, 2:] - hand.boxes[0, :2]).max()
                errors.append(float((hand.keypoints[0] - points).norm(dim=1).mean() / side))
                agreements.append(bool(hand.handedness > 0.5) == other["right"])
    print(
        f"{len(errors)} of MediaPipe's {sum(map(len, peer.values()))} hands matched: "
        f"keypoints differ by {mean(errors):.3f} of the box's side; "
        f"handedness agrees in {mean(agreements):.3f}"
    )


def report_times(images: list[Tensor], peer_seconds: float) -> None:
    for function in (gt.detect_hands, gt.segment_hands):
        single = mean(timed(function, image)[1] for image in images)
        batched = timed(function, images)[1] / len(images)
        report(f"{function.__name__}, one photo a call", single, "MediaPipe Hands", peer_seconds)
        report(f"{function.__name__}, in a batch", batched, "MediaPipe Hands", peer_seconds)
