"""Stateless batched tensor functions, for any device."""

from gesturetorch.ops.boxes import box_masks, mask_boxes
from gesturetorch.ops.color import rgb_to_gray, rgb_to_hsv, rgb_to_ycbcr
from gesturetorch.ops.components import (
    component_areas,
    connected_components,
    fill_holes,
    largest_component,
)
from gesturetorch.ops.distance import Nearest, distance_transform, nearest_background
from gesturetorch.ops.geodesic import geodesic_distance
from gesturetorch.ops.gmm import GaussianMixture, fit_gmm
from gesturetorch.ops.hog import hog, hog_blocks, hog_cells
from gesturetorch.ops.mincut import Cut, max_flow, min_cut
from gesturetorch.ops.moments import hu_moments
from gesturetorch.ops.morphology import closing, dilate, erode, median, opening
from gesturetorch.ops.skin import skin_distance, skin_ellipse, skin_hsv, skin_score

__all__ = [
    "Cut",
    "GaussianMixture",
    "Nearest",
    "box_masks",
    "closing",
    "component_areas",
    "connected_components",
    "dilate",
    "distance_transform",
    "erode",
    "fill_holes",
    "fit_gmm",
    "geodesic_distance",
    "hog",
    "hog_blocks",
    "hog_cells",
    "hu_moments",
    "largest_component",
    "mask_boxes",
    "max_flow",
    "median",
    "min_cut",
    "nearest_background",
    "opening",
    "rgb_to_gray",
    "rgb_to_hsv",
    "rgb_to_ycbcr",
    "skin_distance",
    "skin_ellipse",
    "skin_hsv",
    "skin_score",
]
