"""Crop and resize boxes from images of mixed sizes. Each back end has its own file."""

from gesturetorch.ops.resample.op import PackedImages

__all__ = ["PackedImages"]
