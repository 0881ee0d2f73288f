"""Link capacities from colour steps, for cuts in which most pixels are fixed."""

from gesturetorch.ops.links.op import band_links

__all__ = ["band_links"]
