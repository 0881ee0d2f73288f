"""The largest or smallest byte in a sliding window. Each back end has a file of its own."""

from gesturetorch.ops.extremes.op import window_extremes

__all__ = ["window_extremes"]
