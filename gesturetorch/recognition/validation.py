"""Validation of a stored model's metadata, and of tensors that no checksum protects."""

from dataclasses import fields
from typing import Any

import torch
from torch import Tensor

from gesturetorch.ops.checks import check_choice, check_count
from gesturetorch.recognition.examples import Label
from gesturetorch.recognition.features import FEATURES
from gesturetorch.recognition.locator import Plan
from gesturetorch.recognition.options import RecognizerOptions

# Prediction time grows with these counts and with 1 / side². `fit` stays well inside the bounds.
_MAX_PLAN_COUNTS = {"palms": 8, "detections": 128, "proposals": 256}
_MAX_SIDE_COUNT, _SIDE_RANGE, _MARGIN_RANGE = 32, (0.02, 100.0), (0.5, 4.0)
# Training gives each row of these tensors at least one nonzero value.
_DENSE_TENSORS = (
    "pipeline.detector.templates",
    "pipeline.head.classifier.weight",
    "pipeline.head.landmarks",
    "pipeline.head.projection",
    "pipeline.refiner.landmarks",
    "pipeline.refiner.weights",
    "postures.head.classifier.weight",
    "postures.head.landmarks",
    "postures.head.projection",
)
# Orthonormal bases times a scalar, so all columns have the same length.
_SCALED_BASES = ("pipeline.refiner.transform", "postures.transform")
# Covers the rounding of a model that was saved in bfloat16.
_COLUMN_LENGTH_TOLERANCE = 0.01


def parse_labels(value: Any) -> list[Label]:
    """Return ``value`` if it is a non-empty list of distinct strings or integers."""
    is_list = isinstance(value, list) and all(isinstance(label, str | int) for label in value)
    if not is_list or not value or len(set(value)) < len(value):
        raise ValueError(
            f"labels must be a list of distinct strings or integers, got {value!r:.80}"
        )
    return value


def parse_options(value: Any) -> dict[str, Any]:
    """Return ``value`` if it holds a valid value for each field of :class:`RecognizerOptions`."""
    _check_keys(value, "options", RecognizerOptions)
    check_choice(RecognizerOptions(**value).features, "features", (*FEATURES, "custom"))
    return value


def parse_plan(value: Any) -> Plan:
    """Build a :class:`Plan` from its JSON form, and check the type and range of each field."""
    if isinstance(value, dict):
        value = {"proposals": 0, **value}  # Format 1 has no refiner.
    _check_keys(value, "plan", Plan)
    for name, maximum in _MAX_PLAN_COUNTS.items():
        _check_range(check_count(value[name], f"plan.{name}", 0), f"plan.{name}", 0, maximum)
    sides, min_side_count = value["sides"], 1 if value["detections"] else 0
    if not isinstance(sides, list) or not min_side_count <= len(sides) <= _MAX_SIDE_COUNT:
        raise ValueError(
            f"plan.sides must list {min_side_count} to {_MAX_SIDE_COUNT} numbers, got {sides!r:.80}"
        )
    for side in sides:
        _check_range(side, "plan.sides", *_SIDE_RANGE)
    _check_range(value["margin"], "plan.margin", *_MARGIN_RANGE)
    for name in ("by_skin", "mirror"):
        check_choice(value[name], f"plan.{name}", (True, False))
    return Plan(**{**value, "sides": tuple(sides)})


def check_legacy_tensors(tensors: dict[str, Tensor], options: RecognizerOptions) -> None:
    """Refuse tensors of formats 1 and 2 that break an invariant of training.

    Those formats have no checksum. The invariants reveal zeroed or overwritten regions of the
    file, but not a few changed values.
    """
    for name, tensor in tensors.items():
        if tensor.numel() and not _is_plausible(name, tensor, options):
            raise ValueError(f"{name} holds values that training cannot produce")
    # A transform has a zero row only for a constant feature. Over augmented crops, a built-in
    # feature is constant only if it is zero.
    modules = ["pipeline.refiner"]
    if options.augment and options.features in ("hog", "mold"):
        modules.append("pipeline.describer")
    for module in modules:
        mean, transform = tensors.get(f"{module}.mean"), tensors.get(f"{module}.transform")
        if mean is None or transform is None or not mean.numel():
            continue
        if not mean.any() or mean[~transform.any(1)].any():
            raise ValueError(f"{module} holds values that training cannot produce")


def _is_plausible(name: str, tensor: Tensor, options: RecognizerOptions) -> bool:
    if tensor.isnan().any():
        return False
    if name in _DENSE_TENSORS:
        return bool(tensor.flatten(1).any(1).all())
    if name in _SCALED_BASES:
        lengths = torch.linalg.vector_norm(tensor.float(), dim=0)
        return bool(lengths.min() > lengths.max() * (1 - _COLUMN_LENGTH_TOLERANCE))
    if name == "pipeline.judge.doubt":
        return bool(0.5 <= tensor <= 1)
    if name == "pipeline.describer.transform" and options.features == "hog_hu":
        return bool((tensor > 0).all())  # Reciprocal standard deviations.
    return True


def _check_keys(value: Any, name: str, schema: type) -> None:
    if not isinstance(value, dict):
        raise ValueError(f"{name} must be a JSON object, got {value!r:.80}")
    if mismatches := value.keys() ^ {field.name for field in fields(schema)}:
        key = min(mismatches)
        raise ValueError(f"{name}.{key} is {'unknown' if key in value else 'missing'}")


def _check_range(value: Any, name: str, minimum: float, maximum: float) -> None:
    if not isinstance(value, int | float) or not minimum <= value <= maximum:
        raise ValueError(f"{name} must be between {minimum} and {maximum}, got {value!r:.80}")
