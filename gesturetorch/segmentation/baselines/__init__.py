"""The methods that paper 1 compares with.

Each takes ``(B, 3, H, W)`` images and ``(B, H, W)`` seeds, and gives ``(B, H, W)`` masks that obey
the seeds. An image with no background seed has its edge for one, and an image with no foreground
seed gets an empty mask.
"""

from collections.abc import Callable

from torch import Tensor

from gesturetorch.segmentation.baselines.boykov_jolly import boykov_jolly
from gesturetorch.segmentation.baselines.geodesic_star import geodesic_star
from gesturetorch.segmentation.baselines.random_walker import random_walker, walker_probabilities

BASELINES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "boykov_jolly": boykov_jolly,
    "random_walker": random_walker,
    "geodesic_star": geodesic_star,
}

__all__ = ["BASELINES", "boykov_jolly", "geodesic_star", "random_walker", "walker_probabilities"]
