"""Calibrate the detection score on the validation split, and report validation figures.

    python scripts/training/calibrate.py DIRECTORY WEIGHTS

The coefficients are written into WEIGHTS. Only images with complete labels count for the score.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from annotations import Record, read_records
from PIL import Image
from torch import Tensor

import gesturetorch as gt
from gesturetorch.detection.detector import collect_evidence
from gesturetorch.detection.networks import GESTURES
from gesturetorch.detection.proposals import propose_boxes
from gesturetorch.detection.verification import find_duplicates, verify_boxes
from gesturetorch.detection.weights import load_networks, save_networks
from gesturetorch.evaluation import iou
from gesturetorch.ops.boxes import box_iou
from gesturetorch.ops.resample import PackedImages

_MIN_PROPOSAL_LOGIT = -3.0
# Published boxes differ from a mask's box, so a candidate in between counts for neither class.
_POSITIVE_IOU, _NEGATIVE_IOU = 0.4, 0.15


def read_boxes(record: Record) -> Tensor:
    return torch.tensor([hand["box"] for hand in record["hands"]]).float().view(-1, 4)


@torch.no_grad()
def collect_candidates(detector: gt.HandDetector, image: Tensor, truth: Tensor) -> Tensor:
    """Return the evidence of each distinct candidate, with its best IoU as the last column."""
    packed = PackedImages.pack([image[None]])
    logits, boxes, _ = propose_boxes(detector.networks.proposal, packed)
    indices, slots = (logits > _MIN_PROPOSAL_LOGIT).nonzero().unbind(1)
    verified = verify_boxes(detector.networks.crop, packed, indices, boxes[0, slots])
    overlaps = F.pad(box_iou(verified.boxes, truth), (1, 0)).amax(1, keepdim=True)
    rows = torch.cat([collect_evidence(logits[0, slots], verified), overlaps], 1)
    return rows[~find_duplicates(verified.boxes[None])[0]]


def fit_coefficients(evidence: Tensor, labels: Tensor, prior: Tensor) -> Tensor:
    """Fit a logistic regression, with a weak pull towards ``prior`` for small validation sets."""
    coefficients = prior.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([coefficients], max_iter=200, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        loss = F.binary_cross_entropy_with_logits(evidence @ coefficients, labels, reduction="sum")
        loss = loss + (coefficients - prior).square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return coefficients.detach()


def measure_record(detector: gt.HandDetector, directory: Path, record: Record) -> list[tuple]:
    """Return ``(name, value)`` pairs for one image and its labelled hands."""
    found = detector(gt.read_image(directory / record["file"]))
    if not record["hands"]:
        return [("false positive images", len(found) > 0)]
    values = []
    overlaps, matches = F.pad(box_iou(read_boxes(record), found.boxes), (0, 1)).max(1)
    for slot, (hand, overlap) in enumerate(zip(record["hands"], overlaps.tolist(), strict=True)):
        values.append(("recall", overlap >= 0.5))
        if overlap < 0.5:
            continue
        match = found[int(matches[slot])]
        numbers = np.array(Image.open(directory / record["mask"]) if record.get("mask") else 0)
        if (mask := torch.as_tensor(numbers == slot + 1)).any():
            values.append(("mask IoU", float(iou(match.masks[0], mask))))
        if "keypoints" in hand:
            errors = (match.keypoints[0] - torch.tensor(hand["keypoints"])).norm(dim=1)
            side = (match.boxes[0, 2:] - match.boxes[0, :2]).max()
            values.append(("keypoint error", float(errors.mean() / side)))
        if "handedness" in hand:
            values.append(
                ("handedness", bool(match.handedness > 0.5) == (hand["handedness"] > 0.5))
            )
        if hand.get("gesture") in GESTURES:
            values.append(("gesture", GESTURES[match.gesture_logits.argmax()] == hand["gesture"]))
    return values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--test", action="store_true", help="report the test split's figures")
    arguments = parser.parse_args()
    directory, path = arguments.directory, arguments.weights
    records = [record for record in read_records(directory) if record.get("split") == "validation"]
    scenes = [x for x in records if x.get("complete", True) and not x.get("cropped")]
    if not scenes:
        parser.error(f'{directory} has no complete image with "split": "validation"')
    detector, networks = gt.HandDetector(path), load_networks(path)
    images = (gt.read_image(directory / record["file"]) for record in scenes)
    pairs = zip(images, map(read_boxes, scenes), strict=True)
    rows = torch.cat([collect_candidates(detector, *pair) for pair in pairs])
    rows = rows[(rows[:, -1] >= _POSITIVE_IOU) | (rows[:, -1] < _NEGATIVE_IOU)]
    evidence, labels = rows[:, :-1], (rows[:, -1] >= _POSITIVE_IOU).float()
    networks.calibration = fit_coefficients(evidence, labels, networks.calibration)
    save_networks(networks, path)
    print(f"coefficients {networks.calibration.tolist()} from {len(rows)} candidates")

    detector, figures = gt.HandDetector(path), defaultdict(lambda: defaultdict(list))
    if arguments.test:
        records = [record for record in read_records(directory) if record.get("split") == "test"]
    for record in records:
        for name, value in measure_record(detector, directory, record):
            figures[record.get("source", "all")][name].append(value)
    for source, columns in figures.items():
        cells = (
            f"{name} {np.mean(values):.3f} ({len(values)})" for name, values in columns.items()
        )
        print(f"{source}: {', '.join(cells)}")


if __name__ == "__main__":
    main()
