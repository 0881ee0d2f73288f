"""Shortest paths on batches of pixel grids. Each back end has a file of its own."""

from gesturetorch.ops.geodesic.op import UNREACHED, geodesic_distance

__all__ = ["UNREACHED", "geodesic_distance"]
