"""Exact connected components, and what is built on them. Each back end has a file of its own."""

from gesturetorch.ops.components.op import (
    component_areas,
    connected_components,
    fill_holes,
    largest_component,
)

__all__ = ["component_areas", "connected_components", "fill_holes", "largest_component"]
