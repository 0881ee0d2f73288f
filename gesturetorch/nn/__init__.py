"""Modules, losses and transforms for training code."""

from importlib import import_module
from typing import Any

from gesturetorch.nn.gibbs import GibbsLoss, colour_costs, gibbs_energy
from gesturetorch.nn.mixture import GMM
from gesturetorch.nn.operators import (
    HOG,
    Closing,
    ConnectedComponents,
    Dilate,
    DistanceTransform,
    Erode,
    FillHoles,
    GeodesicDistance,
    HOGBlocks,
    HOGCells,
    HuMoments,
    LargestComponent,
    MaskBoxes,
    Median,
    MinCut,
    Opening,
    RGBToGray,
    RGBToHSV,
    RGBToYCbCr,
    SkinDistance,
    SkinEllipse,
    SkinHSV,
    SkinScore,
    SVMLoss,
)
from gesturetorch.nn.segmenters import GrabCut, Refine, SegmentHands

__all__ = [
    "GMM",
    "HOG",
    "Closing",
    "ConnectedComponents",
    "Dilate",
    "DistanceTransform",
    "Erode",
    "FillHoles",
    "GeodesicDistance",
    "GibbsLoss",
    "GrabCut",
    "HOGBlocks",
    "HOGCells",
    "HuMoments",
    "LargestComponent",
    "MaskBoxes",
    "Median",
    "MinCut",
    "Opening",
    "RGBToGray",
    "RGBToHSV",
    "RGBToYCbCr",
    "Refine",
    "SVMLoss",
    "SegmentHands",
    "SkinDistance",
    "SkinEllipse",
    "SkinHSV",
    "SkinScore",
    "colour_costs",
    "gibbs_energy",
]


def __getattr__(name: str) -> Any:
    # The transforms import torchvision, which takes a second.
    if name == "transforms":
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
