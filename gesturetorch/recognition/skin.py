"""Quick skin maps for locating and describing hands: a broad prior, adapted to each picture."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops import em
from gesturetorch.ops.color import to_log_ratios_

# Added to 0–1 levels before the logarithm, so that dark noise does not turn to colour.
_DARK = 12 / 255
# Per axis of `tones`: the histogram's first value, bins per unit, and bins.
_HISTOGRAM = ((-0.15, 16.0, 16), (-0.25, 14.0, 16), (-0.82, 9.7, 8))
_HISTOGRAM_BLUR = 0.6
_LEAST_VARIANCE = 0.02**2
_TINY = 1e-6


def tones(images: Tensor) -> Tensor:
    """``(n, 3, h, w)`` RGB in 0–1 as ln(R/G), ln(G/B) and a damped log brightness."""
    return to_log_ratios_(images.contiguous() + _DARK, 0.1)


def skin_prior(colours: Tensor) -> Tensor:
    """``(n, h, w)`` in 0–1: a soft wedge of :func:`tones` that is reddish, not red or yellow."""
    redness, warmth = colours[:, 0], colours[:, 1]
    reddish = ((redness - 0.08) / 0.03).sigmoid() * ((0.65 - redness) / 0.08).sigmoid()
    not_yellow = ((1.1 * redness + 0.12 - warmth) / 0.05).sigmoid()
    return reddish * not_yellow * ((warmth + 0.12) / 0.04).sigmoid()


def photo_skin(images: Tensor) -> Tensor:
    """``(n, h, w)`` in 0–1: skin colours that are commoner in a photo's middle than at its rim.

    That leaves out a wooden door or an orange shirt, which the prior alone would take.
    """
    colours = tones(images)
    prior = skin_prior(colours)
    bins = torch.zeros_like(prior, dtype=torch.int64)
    for values, (first, rate, count) in zip(colours.unbind(1), _HISTOGRAM, strict=True):
        bins = bins * count + ((values - first) * rate).clamp(0, count - 1).long()
    down, across = _places(images)
    middle = (-2 * (down**2 + across**2)).exp()
    rim = _density(bins, (down.abs().maximum(across.abs()) > 0.9).float())
    inside = _density(bins, middle)
    skin = (prior * inside / (inside + rim + _TINY)).square()
    for _ in range(2):
        rest = 1 - skin / skin.amax((1, 2), keepdim=True).clamp_min(1e-3)
        inside = 1.4 * _density(bins, skin * middle) * (prior + 0.02)
        skin = box_mean(inside / (inside + rim + _density(bins, rest) + _TINY), 3)
    return skin


def crop_foreground(crops: Tensor, colours: Tensor) -> Tensor:
    """``(n, S, S)`` in 0–1: how much each pixel of a crop has the colour of the hand in its middle.

    Two Gaussians, for the hand and for the rest, are fitted to the crop's :func:`tones`.
    """
    down, across = _places(crops)
    radii = (down**2 + across**2)[1::3, 1::3].flatten()
    sample = colours[..., 1::3, 1::3]
    prior = skin_prior(sample).flatten(1) + 0.02
    terms = em.monomials(sample.flatten(2), _LEAST_VARIANCE)
    rim = (radii - 0.5).clamp(0, 0.6) * (1.3 - prior)

    def discriminant(hand: Tensor, rest: Tensor) -> Tensor:
        shares = F.normalize(torch.stack([hand, rest], 1).double(), p=1, dim=2)
        form = em.log_joint_form(em.maximise(terms, shares))
        return 0.7 * (form[:, :1] - form[:, 1:])

    form = discriminant((-5 * radii).exp() * prior, rim)
    hand = em.log_joint(terms, form)[:, 0].float().sigmoid()
    form = discriminant(hand * prior * (-2 * radii).exp(), 0.3 * (1 - hand) + rim)
    return _quadratic(colours, form[:, 0].float()).clamp_(-20, 20).sigmoid_()


def box_mean(maps: Tensor, side: int) -> Tensor:
    """The mean over a square of odd ``side`` around each pixel of ``(n, h, w)``; edges repeat."""
    padded = F.pad(maps, (side // 2,) * 4, mode="replicate")
    for dim, length in ((1, maps.shape[1]), (2, maps.shape[2])):
        total = padded.narrow(dim, 0, length) + padded.narrow(dim, 1, length)
        for start in range(2, side):
            total += padded.narrow(dim, start, length)
        padded = total
    return padded / side**2


def _quadratic(colours: Tensor, form: Tensor) -> Tensor:
    """A ``(n, 10)`` form over :func:`em.monomials` at each pixel, without storing those."""
    one, a, b, c, aa, ab, ac, bb, bc, cc = form[..., None, None].unbind(1)
    x, y, z = colours.unbind(1)
    total = (x * aa).add_(a).addcmul_(y, ab).addcmul_(z, ac).mul_(x).add_(one)
    return total.addcmul_((y * bb).add_(b).addcmul_(z, bc), y).addcmul_((z * cc).add_(c), z)


def _places(images: Tensor) -> tuple[Tensor, Tensor]:
    """Row and column coordinates from -1 to 1, which broadcast to the images' shape."""
    down, across = (torch.linspace(-1, 1, side, device=images.device) for side in images.shape[-2:])
    return down[:, None], across


def _density(bins: Tensor, weights: Tensor) -> Tensor:
    """The smoothed share of ``weights`` that lies in each pixel's colour bin."""
    flat, shape = bins.flatten(1), [count for _, _, count in _HISTOGRAM]
    counts = weights.new_zeros((len(bins), torch.Size(shape).numel()), dtype=torch.float64)
    counts.scatter_add_(1, flat, weights.double().expand_as(bins).flatten(1))
    for count in shape:
        steps = torch.arange(count, device=bins.device, dtype=torch.float64)
        blur = (-((steps[:, None] - steps) ** 2) / (2 * _HISTOGRAM_BLUR**2)).exp()
        # Each product blurs the first axis and moves it last, so three restore the order.
        counts = (counts.view(len(bins), count, -1).mT @ blur).flatten(1)
    shares = counts / (counts.sum(1, keepdim=True) + _TINY)
    return shares.float().gather(1, flat).view_as(bins)
