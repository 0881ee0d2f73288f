"""Whether colours lie in a box of hue, saturation and value. Each back end has its own file."""

from gesturetorch.ops.hsv_box.op import in_hsv_box

__all__ = ["in_hsv_box"]
