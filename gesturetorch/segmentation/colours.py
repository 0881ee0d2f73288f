"""Foreground and background colour models, fitted to histograms in place of pixels."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from gesturetorch.ops import em
from gesturetorch.ops.devices import uses_cpu_kernels
from gesturetorch.segmentation.options import CutOptions

# Soft pixel weights are counted in steps this fine, as integers: their sums have no rounding.
_WEIGHT_STEPS = 256
_TABLE_BITS = 5


@dataclass(frozen=True)
class Palette:
    """The distinct quantised colours of each image.

    Attributes:
        terms: ``(B, 10, N)`` monomials of the colours; unused slots have no pixels.
        slots: ``(B, H, W)``: which colour each pixel has.
    """

    terms: Tensor
    slots: Tensor

    @classmethod
    def of(cls, images: Tensor, bits: int) -> "Palette":
        """The palette of ``(B, 3, H, W)`` ``uint8`` images, at ``bits`` bits a channel."""
        codes = _codes(images, bits).flatten(1).long()
        # Each colour takes its slot from the first pixel that has it.
        pixels = torch.arange(codes.shape[1], device=codes.device).expand_as(codes)
        table = codes.new_empty(len(codes), 1 << 3 * bits)
        first = table.scatter_reduce_(1, codes, pixels, "amin", include_self=False).gather(1, codes)
        ranks = (first == pixels).cumsum(1)
        slots = ranks.gather(1, first) - 1
        # A GPU carries spare slots, so that the host need not wait for the count.
        most = min(codes.shape[1], table.shape[1])
        count = int(ranks[:, -1].max()) if uses_cpu_kernels(codes.device) else most
        found = codes.new_zeros(len(codes), count).scatter_(1, slots, codes)
        return cls(_terms(found, bits), slots.view(len(images), *images.shape[-2:]))

    def histogram(self, weights: Tensor) -> Tensor:
        """``(B, ..., N)`` totals of ``(B, ..., H, W)`` masks, or of weights in 0–1, by colour."""
        soft = weights.is_floating_point()
        counts = (weights * _WEIGHT_STEPS if soft else weights).flatten(-2).flatten(1, -2).long()
        totals = counts.new_zeros(*counts.shape[:2], self.terms.shape[-1])
        totals.scatter_add_(2, self.slots.flatten(1)[:, None].expand_as(counts), counts)
        totals = totals.double().view(*weights.shape[:-2], -1)
        return totals / _WEIGHT_STEPS if soft else totals

    def paint(self, values: Tensor) -> Tensor:
        """``(B, ..., H, W)`` maps of a ``(B, ..., N)`` value for each colour."""
        rows = values.reshape(len(values), -1, values.shape[-1])
        slots = self.slots.flatten(1)[:, None].expand(-1, rows.shape[1], -1)
        return rows.gather(2, slots).view(*values.shape[:-1], *self.slots.shape[1:])


def fit_models(
    palette: Palette, sides: Tensor, models: Tensor | None, options: CutOptions
) -> Tensor:
    """Fit the two colour mixtures by EM.

    Args:
        sides: ``(B, ..., 2, H, W)``: how much each pixel counts as foreground and as background.
        models: The earlier models to go on from, if there are any.

    Returns:
        ``(B, ..., 2, K, 4, 4)`` moments, as in :mod:`gesturetorch.ops.em`.
    """
    terms, weights = palette.terms, palette.histogram(sides)
    if models is None and options.random_seed is not None:
        unit = torch.eye(3, dtype=terms.dtype, device=terms.device)
        models = em.random_start(terms, weights, options.components, unit, options.random_seed)
    elif models is None:
        models = em.split_start(terms, weights, options.components)
    for _ in range(options.iterations):
        models = em.maximise(terms, em.expect(terms, em.log_joint_form(models), weights))
    return models


def colour_preference(palette: Palette, models: Tensor, limit: float) -> Tensor:
    """``(B, ..., H, W)``: by how many nats each pixel's colour is likelier as foreground."""
    return palette.paint(_log_ratio(palette.terms, models, limit))


def preference_table(models: Tensor, limit: float) -> Tensor:
    """``(B, 32768)``: the :func:`colour_preference` of every colour, for :func:`look_up`."""
    return _log_ratio(_all_terms(models.device), models[None], limit)[0]


def look_up(table: Tensor, images: Tensor, owners: Tensor | None = None) -> Tensor:
    """``(n, H, W)`` preferences of images, or of tiles from the images that ``owners`` names."""
    rows = torch.arange(len(images), device=images.device) if owners is None else owners
    codes = _codes(images, _TABLE_BITS).add_(rows.int().view(-1, 1, 1), alpha=table.shape[1])
    return table.flatten().index_select(0, codes.flatten()).view_as(codes)


def _log_ratio(terms: Tensor, models: Tensor, limit: float) -> Tensor:
    """Each side is scored by its best single component (Eq. 22)."""
    best = em.log_joint(terms, em.log_joint_form(models)).amax(-2)
    return torch.sub(*best.unbind(-2)).clamp_(-limit, limit).float()


def _codes(images: Tensor, bits: int) -> Tensor:
    red, green, blue = (images >> 8 - bits).int().unbind(1)
    return blue.add(green, alpha=1 << bits).add_(red, alpha=1 << 2 * bits)


def _terms(codes: Tensor, bits: int) -> Tensor:
    """The monomials of colour bins. A bin's own variance keeps every covariance invertible."""
    bins = torch.stack([codes >> 2 * bits, codes >> bits, codes], 1) & (1 << bits) - 1
    width = 256 >> bits
    return em.monomials((bins.double() + 0.5) * width - 128, blur=width**2 / 12)


@cache
def _all_terms(device: torch.device) -> Tensor:
    return _terms(torch.arange(1 << 3 * _TABLE_BITS, device=device)[None], _TABLE_BITS)
