"""Random geometry and photometry for batches. Nothing here waits for the device."""

import math

import torch
import torch.nn.functional as F
from kornia.filters import filter2d
from torch import Tensor


def draw_uniform(like: Tensor, low: float = 0, high: float = 1, *shape: int) -> Tensor:
    """Draw ``(len(like), *shape)`` values on the device of ``like``."""
    return torch.rand(len(like), *shape, device=like.device) * (high - low) + low


def draw_log_uniform(like: Tensor, low: float, high: float, *shape: int) -> Tensor:
    return draw_uniform(like, math.log(low), math.log(high), *shape).exp()


def draw_flags(like: Tensor, probability: float, *shape: int) -> Tensor:
    return draw_uniform(like, 0, 1, *shape) < probability


def draw_indices(weights: Tensor, count: int) -> Tensor:
    """Draw ``count`` indices into the flattened ``weights``, with replacement."""
    totals = weights.flatten().double().cumsum(0)
    targets = torch.rand(count, device=weights.device, dtype=torch.float64) * totals[-1]
    return torch.searchsorted(totals, targets, right=True).clamp_max(len(totals) - 1)


def draw_orientations(like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Draw ``(B, 2, 2)`` rotations with flip and stretch, and flags for flipped and for upright."""
    upright, flipped = draw_flags(like, 0.85), draw_flags(like, 0.5)
    slight = draw_uniform(like, -0.5, 0.5) * draw_uniform(like) * draw_flags(like, 0.85)
    angles = torch.where(upright, slight, draw_uniform(like, -math.pi, math.pi))
    stretch = draw_log_uniform(like, 0.91, 1.1)
    columns = torch.stack([stretch * (1 - 2 * flipped), 1 / stretch], 1)
    rotations = torch.stack([angles.cos(), -angles.sin(), angles.sin(), angles.cos()], 1)
    return rotations.view(-1, 2, 2) * columns[:, None], flipped, upright


def build_matrices(linear: Tensor, source: Tensor, target: Tensor | float) -> Tensor:
    """Build ``(B, 2, 3)`` maps that take the output point ``target`` to the image's ``source``."""
    offsets = source - (linear * (target * torch.ones_like(source))[:, None]).sum(2)
    return torch.cat([linear, offsets[..., None]], 2)


def project_points(matrices: Tensor, points: Tensor) -> Tensor:
    """Map ``(B, ..., 2)`` image points to output pixels: the inverse of ``matrices``."""
    shape = (len(points), *[1] * (points.ndim - 2), 6)
    a, b, x0, c, d, y0 = matrices.reshape(shape).unbind(-1)
    x, y = points[..., 0] - x0, points[..., 1] - y0
    return torch.stack([d * x - b * y, a * y - c * x], -1) / (a * d - b * c)[..., None]


def enclose_points(points: Tensor) -> Tensor:
    """Return the ``(..., 4)`` boxes around ``(..., K, 2)`` points."""
    return torch.cat([points.amin(-2), points.amax(-2)], -1)


def augment_colors(images: Tensor) -> Tensor:
    """Vary the light, color, sharpness and noise of ``(B, 3, H, W)`` images in 0–255."""

    def draw_factors(low: float, high: float, probability: float, channels: int = 1) -> Tensor:
        factors = draw_log_uniform(images, low, high, channels, 1, 1)
        return torch.where(draw_flags(images, probability, 1, 1, 1), factors, 1.0)

    size = images.shape[-2:]
    images = (images / 255).clamp_min(1e-4) ** draw_factors(0.6, 1.7, 0.6)
    gray = images.mean(1, keepdim=True)
    images = gray.lerp(images, draw_factors(0.45, 1.6, 0.7) * draw_flags(images, 0.91, 1, 1, 1))
    gains = draw_factors(0.86, 1.16, 0.6, 3) * draw_factors(0.55, 1.5, 0.06, 3)
    gains = gains * draw_factors(0.65, 1.4, 0.7) * draw_factors(0.22, 0.7, 0.12)
    shading = draw_log_uniform(images, 0.6, 1.35, 1, 4, 4) ** draw_flags(images, 0.3, 1, 1, 1)
    images = images * F.interpolate(shading, size, mode="bilinear")
    haze = draw_uniform(images, -0.08, 0.2, 1, 1, 1) * draw_flags(images, 0.3, 1, 1, 1)
    images = torch.addcmul(haze, images, gains * (1 - haze)).clamp_(0, 1)

    # A negative weight of the blurred image sharpens.
    blurred = filter2d(images, _draw_blur_kernels(images), "replicate")
    kinds = draw_uniform(images, 0, 1, 1, 1, 1)
    images = images.lerp(blurred, 1.0 * (kinds < 0.25) - 0.7 * (kinds > 0.8))
    sigma = draw_log_uniform(images, 0.004, 0.045, 1, 1, 1) * draw_flags(images, 0.45, 1, 1, 1)
    noise = torch.randn_like(gray).add(torch.randn_like(images), alpha=0.5)
    return images.addcmul_(noise, sigma).clamp_(0, 1).mul_(255)


def _draw_blur_kernels(like: Tensor) -> Tensor:
    """Draw ``(B, 7, 7)`` oriented Gaussians, which range from defocus to motion blur."""
    steps = torch.arange(-3, 4, device=like.device)
    angles = draw_uniform(like, 0, math.pi, 1, 1)
    along = steps * angles.cos() + steps[:, None] * angles.sin()
    across = steps * angles.sin() - steps[:, None] * angles.cos()
    length, width = (draw_uniform(like, 0.5, high, 1, 1) for high in (3.0, 1.6))
    kernels = (-0.5 * ((along / length).square() + (across / width).square())).exp()
    return kernels / kernels.sum((1, 2), keepdim=True)
