"""Exact minimum cuts on batches of pixel grids. Each back end has a file of its own."""

from gesturetorch.ops.mincut.op import HARD, MAX_LINK, Cut, max_flow, min_cut, solve

__all__ = ["HARD", "MAX_LINK", "Cut", "max_flow", "min_cut", "solve"]
