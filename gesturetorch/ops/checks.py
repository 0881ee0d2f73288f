"""Argument checks shared by the public functions."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

# Bicubic and Lanczos resampling ring past 0 and 1 by up to about this much at a hard edge.
_OVERSHOOT = 0.3

_known = ContextVar("known_pixels", default=False)


def check_tensor(value: object, name: str, layout: str) -> Tensor:
    """Return ``value`` if it is a tensor laid out like ``layout``, such as ``"B 3 H W"``.

    A number fixes that dimension, a letter leaves it free, and a leading ``...`` stands for any
    number of dimensions.
    """
    dims = layout.split()
    wanted = f"({', '.join(dims)})"
    if not isinstance(value, Tensor):
        hint = ""
        if hasattr(value, "__array_interface__"):
            hint = "; convert it with torch.from_numpy(numpy.array(x))"
            hint += ".permute(2, 0, 1)" if dims[-3:] == ["3", "H", "W"] else ""
        raise TypeError(f"{name} must be a {wanted} tensor, not {type(value).__name__}{hint}")
    fixed = [dim for dim in dims if dim != "..."]
    fits = value.ndim >= len(fixed) if "..." in dims else value.ndim == len(fixed)
    sizes = zip(reversed(fixed), reversed(value.shape), strict=False)
    if not fits or any(dim.isdigit() and int(dim) != size for dim, size in sizes):
        channels_last = dims[-3:] == ["3", "H", "W"] and value.ndim >= 3 and value.shape[-1] == 3
        hint = "; move the channels first with x.movedim(-1, -3)" if channels_last else ""
        raise ValueError(f"{name} must have the shape {wanted}, not {tuple(value.shape)}{hint}")
    return value


def check_masks(value: object, name: str = "masks", layout: str = "... H W") -> Tensor:
    """Return ``value`` if it is a ``bool`` tensor laid out like ``layout``."""
    masks = check_tensor(value, name, layout)
    if masks.dtype != torch.bool:
        raise TypeError(f"{name} must be bool, not {masks.dtype}; compare it first, as in x > 0")
    return masks


def check_count(value: object, name: str, least: int = 1) -> int:
    """Return ``value`` if it is an integer of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return value


def check_choice(value: object, name: str, choices: Collection[object]) -> None:
    """Refuse a ``value`` that is not one of ``choices``."""
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


@contextmanager
def known_pixels() -> Iterator[None]:
    """Skip the range check, and its host wait, for floats that the library has made itself."""
    token = _known.set(True)
    try:
        yield
    finally:
        _known.reset(token)


def check_pixels(images: Tensor, name: str = "images") -> Tensor:
    """Return ``images`` if they are ``uint8``, or floats in 0–1 up to a resampler's overshoot.

    Reading the range of a float tensor makes the host wait for its device once.
    """
    if images.dtype == torch.uint8:
        return images
    if not images.is_floating_point():
        raise TypeError(f"{name} must be uint8 (0–255) or float (0–1), not {images.dtype}")
    if images.numel() and not torch.compiler.is_compiling() and not _known.get():
        low, high = torch.stack(images.detach().aminmax()).tolist()
        if low != low:
            raise ValueError(f"{name} contain NaN")
        if low < -_OVERSHOOT or high > 1 + _OVERSHOOT:
            raise ValueError(
                f"float {name} must lie in 0–1, but these span {low:.4g} to {high:.4g}; "
                "divide 0–255 values by 255, and undo any mean and std normalisation"
            )
    return images


def to_uint8(images: Tensor) -> Tensor:
    """Pixels that passed :func:`check_pixels`, as ``uint8`` 0–255."""
    if images.dtype == torch.uint8:
        return images
    return images.detach().float().mul(255).round_().clamp_(0, 255).short().to(torch.uint8)


def to_float(images: Tensor) -> Tensor:
    """Pixels that passed :func:`check_pixels`, as floats of at least 32 bits in 0–1."""
    if images.dtype == torch.uint8:
        return images.float().div_(255)
    return images.to(torch.promote_types(images.dtype, torch.float32)).clamp(0, 1)
