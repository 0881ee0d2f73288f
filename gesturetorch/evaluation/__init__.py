"""Measuring masks and labels against the truth, and drawing the results."""

from gesturetorch.evaluation.metrics import (
    Truth,
    boundary_accuracy,
    boundary_distance,
    region_accuracy,
)
from gesturetorch.evaluation.overlap import box_iou, iou
from gesturetorch.evaluation.simulated_user import next_dot

__all__ = [
    "Truth",
    "boundary_accuracy",
    "boundary_distance",
    "box_iou",
    "iou",
    "next_dot",
    "region_accuracy",
]
