"""Counting the fingers of two hands at once, so that it does not matter where one hand ends.

The tracker's mask is too coarse for the gaps between fingers, so it is redrawn from the frame.
A finger is then found as a stripe with a free end. Places are complex numbers, ``x + iy``.
"""

import math
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch import ops
from gesturetorch.recognition.algebra import matmul, ridge
from gesturetorch.recognition.resizing import resize
from gesturetorch.recognition.skin import box_mean, tones

_PIXELS = 128 * 128
_TONE_SCALES, _PENALTY, _STRIDE = (5.0, 5.0, 3.3), 3e-3, 5
# The redrawn mask stays within this window of the tracker's.
_GROWTH = 9
# A region with less than this share of the largest one's area is no hand.
_LEAST_SHARE = 0.1
_CANDIDATES, _CORNER_SIDE, _LEAST_CORNER = 24, 7, 0.3
# A stripe has one of these widths in pixels, and runs from its tip at one of these angles.
_WIDTHS, _DEGREES = (1.5, 2.1, 3.0, 4.2, 5.8), range(-15, 196, 15)
# Its probes, in widths from the tip: along it, around its end, and three beside it at four places.
_STEM = (0.8, 1.35, 2.4, 3.6)
_END = (-0.9, -0.6 + 1.1j, -0.6 - 1.1j)
_FLANKS = tuple(x + side * y for x in (1.5, 2.2) for side in (1j, -1j) for y in (0.9, 1.3, 1.7))
_LEAST_CONTRAST = 0.5
# Arms end low in the window, and at its sides below the middle.
_LOWEST_TIP, _LOWEST_AT_RIM, _RIM = 0.72, 0.5, 0.14
# A thumb's angle to the other fingers, plus this rate times its drop below them, exceeds this.
_DROP_RATE, _THUMB = 3.0, 1.3
# In finger widths from the tip.
_PALM_DISTANCE = 5.5


def count_fingers(crop: Tensor, skin: Tensor) -> Tensor:
    """Three counts of the fingers that point up or sideways, which fail in different ways.

    They are of all fingers, of those that are not thumbs, which often touch and then go unseen,
    and of those on the hand that shows fewer.

    Args:
        crop: ``(3, H, W)`` ``uint8``, the hands and some room around them.
        skin: The tracker's ``(h, w)`` map of the same window, over ½ on the skin.
    """
    zoom = math.sqrt(_PIXELS / crop[0].numel())
    size = [max(round(side * zoom), 8) for side in crop.shape[1:]]
    coarse = F.interpolate(skin[None, None], size, mode="bilinear")[0, 0] > 0.5
    mask = _redrawn(coarse, resize(crop[None], size))
    tips, steps, found = _fingers(mask)

    heights, directions = tips.imag / size[0], steps.sgn()
    drops = heights - heights.where(found, 1).amin()
    turns = (directions * (directions * found).sum().conj()).angle().abs()
    raised = found & (turns + _DROP_RATE * drops < _THUMB)

    # The fingers of one hand run together towards its palm, so the widest gap there parts hands.
    total = found.sum()
    length = _PALM_DISTANCE * (steps.abs() * found).sum() / total.clamp_min(1)
    palms = (tips + directions * length).real.where(found, math.inf).sort().values
    left = palms.diff().nan_to_num(-1, -1).argmax() + 1
    return torch.stack([total, raised.sum(), left.minimum(total - left).clamp_min(0)])


def _redrawn(coarse: Tensor, crop: Tensor) -> Tensor:
    """A soft mask: the quadratic function of the colours that comes nearest to the coarse one."""
    colours = tones(crop / 255).view(3, -1)
    colours = (colours - colours.mean(1, keepdim=True)) * colours.new_tensor(_TONE_SCALES)[:, None]
    ones = torch.ones_like(colours[:1])
    terms = torch.cat([ones, colours, colours.square(), colours * colours.roll(1, 0)])
    sample = torch.cat([terms[:, ::_STRIDE], coarse.view(1, -1)[:, ::_STRIDE]])
    sums = matmul(sample[:-1], sample.T) / sample.shape[1]
    weights = ridge(sums[:, :-1], sums[:, -1:], _PENALTY)

    # The function's means off and on the skin become 0 and 1, and then the contrast is raised.
    share, overall, on_skin = sums[0, -1], *(sums[:, [0, -1]] * weights).sum(0)
    low, high = (overall - on_skin) / (1 - share + 1e-4), on_skin / (share + 1e-4)
    span = high - low + 1e-6
    levels = matmul(weights.T, terms).view_as(coarse).sub_(low + 0.15 * span).div_(0.7 * span)
    return levels.clamp_(0, 1).mul_(ops.dilate(coarse, _GROWTH))


def _fingers(mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Candidates' tips, steps of one width towards the palm, and which of them are fingers."""
    height, width = mask.shape
    areas = ops.component_areas(ops.connected_components(mask > 0.25))
    tips, pointed = _corners(mask.gt(0.5).logical_and_(areas > _LEAST_SHARE * areas.max()).float())
    contrasts, steps = _best_stripes(mask, tips)
    roots = (tips + 4 * steps).real / width
    on_rim = (tips.imag > _LOWEST_AT_RIM * height) & ((roots - 0.5).abs() > 0.5 - _RIM)
    contrasts = contrasts * (pointed & ~on_rim)

    # Of the stripes that lie along one another, only the clearest counts.
    offsets = (tips + 1.5 * steps - tips[:, None]) / steps[:, None]
    along = (offsets.imag.abs() < 1) & ((offsets.real - 2).abs() < 4)
    ranks = contrasts + torch.arange(len(tips), device=mask.device) * 1e-6
    beaten = ((along | along.T) & (ranks > ranks[:, None])).any(1)
    return tips, steps, (contrasts > _LEAST_CONTRAST) & ~beaten


def _corners(solid: Tensor) -> tuple[Tensor, Tensor]:
    """The places in a mask with the least of it around them, and which of these are corners."""
    solid = F.pad(solid[None], (1, 1, 1, 1))[:, : round(_LOWEST_TIP * len(solid)) + 1]
    bareness = (1 - box_mean(box_mean(solid, _CORNER_SIDE), _CORNER_SIDE)).mul_(solid)[0]
    levels = (bareness * 255).byte()
    best = bareness.mul_(levels == ops.dilate(levels, _CORNER_SIDE)).flatten().topk(_CANDIDATES)
    ys, xs = best.indices // solid.shape[2] - 1, best.indices % solid.shape[2] - 1
    return torch.complex(xs.float(), ys.float()), best.values > _LEAST_CORNER


def _best_stripes(mask: Tensor, tips: Tensor) -> tuple[Tensor, Tensor]:
    """For each tip, the contrast of its clearest stripe, and a step of one width along that."""
    steps, probes = _stripes(mask.device)
    scale = mask.new_tensor([2 / mask.shape[1], 2 / mask.shape[0]])
    starts = torch.view_as_complex((torch.view_as_real(tips) + 0.5) * scale - 1)
    grid = torch.view_as_real(starts[:, None] + torch.view_as_complex(probes * scale))
    seen = F.grid_sample(mask[None, None], grid[None], align_corners=False)
    stem, end, flanks = seen.view(len(tips), -1, len(steps)).split(
        [len(_STEM), len(_END), len(_FLANKS)], 1
    )
    # The gap to the next finger may be a thin line, so the darkest of three probes stands for it.
    around = torch.cat([end, flanks.unflatten(1, (4, 3)).amin(2)], 1)
    at_tip = stem.amin(1) - around[:, :-2].amax(1)
    further = stem[:, 1:3].mean(1) - around[:, -2:].amax(1)
    contrasts, best = at_tip.minimum(further).lerp_(stem.mean(1) - around.mean(1), 0.3).max(1)
    return contrasts, steps[best]


@cache
def _stripes(device: torch.device) -> tuple[Tensor, Tensor]:
    """The ``(S,)`` steps of all stripes, and the ``(probes · S, 2)`` offsets of their probes."""
    widths, degrees = torch.tensor(_WIDTHS).float(), torch.tensor(_DEGREES).float()
    steps = torch.polar(widths[:, None], degrees.deg2rad()).flatten()
    probes = torch.tensor([*_STEM, *_END, *_FLANKS], dtype=torch.complex64)[:, None] * steps
    return steps.to(device), torch.view_as_real(probes.flatten()).to(device)
