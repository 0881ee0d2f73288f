"""Hu's seven moment invariants."""

from functools import reduce

import torch
from torch import Tensor

from gesturetorch.ops.checks import check_pixels, check_tensor, to_float
from gesturetorch.ops.chunks import map_chunks, piece_length
from gesturetorch.ops.devices import compute_device

# An image with less mass than this is empty.
_LEAST_MASS = 1e-3
# The normalised moments of a few faint, distant pixels would overflow float32 in the fourth power.
_SATURATION = 1e7


def hu_moments(images: Tensor) -> Tensor:
    """Seven numbers that a shift, a turn or a change of scale leaves alone. Differentiable.

    They equal ``cv2.HuMoments(cv2.moments(x))`` for ``x`` in 0–1. The last changes its sign in a
    mirror. Normalised moments saturate at ±10⁷, which only a few scattered pixels can reach.

    Args:
        images: ``(..., H, W)`` masses: ``bool``, ``uint8`` 0–255 or float 0–1.

    Returns:
        ``(..., 7)`` ``float32``, or ``float64`` for such input; zeros for an empty image.
    """
    if check_tensor(images, "images", "... H W").dtype != torch.bool:
        check_pixels(images)
    moments = map_chunks(_normalised_moments, images.to(compute_device(images.device)), 2, 12)
    invariants = _invariants(moments.clamp(-_SATURATION, _SATURATION))
    return invariants.to(torch.promote_types(images.dtype, torch.float32)).to(images.device)


def _normalised_moments(images: Tensor) -> Tensor:
    """``(n, 4, 4)`` scale-free central moments, indexed by the powers of y and of x."""
    bands = images.split(max(piece_length(images, 1, 12), 1), 1)
    by_column = reduce(torch.add, (_masses(band).sum(1) for band in bands))
    total = by_column.sum(1, keepdim=True)
    divisor = total.clamp_min(_LEAST_MASS)

    def powers(profile: Tensor) -> Tensor:
        places = torch.arange(profile.shape[1], device=profile.device, dtype=profile.dtype)
        offsets = (places - (profile * places).sum(1, keepdim=True) / divisor) * divisor.rsqrt()
        return torch.stack([torch.ones_like(offsets), offsets, offsets**2, offsets**3], 1)

    across = powers(by_column).mT
    by_row = torch.cat([_masses(band) @ across for band in bands], 1)
    return powers(by_row[..., 0]) @ by_row * ((total > _LEAST_MASS) / divisor)[:, None]


def _masses(images: Tensor) -> Tensor:
    """Third moments are small differences of large sums. TF32 and autocast spare ``float64``."""
    # Pillow's 1-bit images store True as 255.
    binary = images.dtype == torch.bool
    return (images.view(torch.uint8).clamp_max(1) if binary else to_float(images)).double()


def _invariants(eta: Tensor) -> Tensor:
    xx, xy, yy = eta[..., 0, 2], eta[..., 1, 1], eta[..., 2, 0]
    xxx, xxy, xyy, yyy = eta[..., 0, 3], eta[..., 1, 2], eta[..., 2, 1], eta[..., 3, 0]
    # The real and imaginary parts of the complex moments c21 and c30.
    a, b = xxx + xyy, xxy + yyy
    c, d = xxx - 3 * xyy, 3 * xxy - yyy
    cube_real, cube_imaginary = a * (a * a - 3 * b * b), b * (3 * a * a - b * b)
    invariants = [
        xx + yy,
        (xx - yy) ** 2 + 4 * xy * xy,
        c * c + d * d,
        a * a + b * b,
        c * cube_real + d * cube_imaginary,
        (xx - yy) * (a * a - b * b) + 4 * xy * a * b,
        d * cube_real - c * cube_imaginary,
    ]
    return torch.stack(invariants, -1)
