"""The exact Euclidean distance transform. Each back end has a file of its own."""

from gesturetorch.ops.distance.op import Nearest, distance_transform, nearest_background

__all__ = ["Nearest", "distance_transform", "nearest_background"]
