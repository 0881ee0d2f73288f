"""Varied copies of the views of tracked hands, and views of things that are no hand."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.recognition.mold import MOLD_SIDE, smoothed
from gesturetorch.recognition.skin import box_mean

# The most that a copy differs: its turn, log zoom, log stretch, and shift in half sides.
_TURN, _ZOOM, _STRETCH, _SHIFT = 0.25, 0.1, 0.15, 0.1
# The share of copies with a bar, that of bars which are cut out, and the mask under the others.
_BAR_SHARE, _CUT_SHARE, _BRIDGE_LEVEL = 0.35, 0.2, 186
# The share of copies with a blurred mask, and the mean level at which its new outline is drawn.
_BLUR_SHARE, _BLUR_LEVEL = 0.25, 0.35


class ViewAugmenter:
    """Seeded changes to ``(N, V, 2, 64, 64)`` views. Places in a view run from -1 to 1."""

    def __init__(self, device: torch.device):
        self._generator = torch.Generator().manual_seed(0)
        self._x = torch.linspace(-1, 1, MOLD_SIDE, device=device)
        self._y = self._x[:, None]

    def varied(self, views: Tensor, mirror: bool) -> Tensor:
        """Copies that are turned, zoomed and shifted; with ``mirror``, half are flipped."""
        flat = views.flatten(0, 1).float()
        turn, zoom, stretch, x, y, side = self._draw(len(flat), 6)
        flip = side[:: views.shape[1]].sign().repeat_interleave(views.shape[1], 0) if mirror else 1
        wide = (zoom * _ZOOM + stretch * _STRETCH).exp() * flip
        high = (zoom * _ZOOM - stretch * _STRETCH).exp()
        points = torch.complex(wide * self._x, high * self._y)
        points = points * torch.polar(torch.ones_like(turn), turn * _TURN)
        grid = torch.view_as_real(points + torch.complex(x, y) * _SHIFT)
        return F.grid_sample(flat, grid, align_corners=True).round_().byte().view_as(views)

    def blurred(self, views: Tensor) -> Tensor:
        """Give some copies a fatter, rounder mask, as compressed colour and motion blur do."""
        chance, level = self._draw(len(views), 2)[:, :, None]
        chosen = chance.flatten().abs() < _BLUR_SHARE
        if not chosen.any():
            return views
        result, mask, level = views.clone(), views[chosen, :, 1], level[chosen]
        soft = box_mean(box_mean(mask.flatten(0, 1) / 255, 5), 3).view_as(mask)
        fatter = soft.sub_(_BLUR_LEVEL + 0.12 * level).mul_(6).add_(0.5).clamp_(0, 1)
        result[chosen, :, 1] = fatter.mul_(mask.amax((2, 3), keepdim=True)).byte()
        return result

    def barred(self, views: Tensor) -> Tensor:
        """Lay a thin bar across some palms, which the tracker either bridges or cuts out."""
        chance, slope, height, shade, kind = self._draw(len(views), 5)[:, :, None]
        bars = (self._y - 0.5 - 0.3 * height - 0.6 * slope * self._x).abs() < 0.06
        bars &= chance.abs() < _BAR_SHARE
        grey, mask = views.unbind(2)
        grey = (128 + 120 * shade).byte().where(bars, grey)
        left = ((kind.abs() > _CUT_SHARE) * _BRIDGE_LEVEL).byte()
        return torch.stack([grey, mask.minimum(left).where(bars, mask)], 2)

    def impostors(self, like: Tensor) -> Tensor:
        """What a tracker may mistake for a hand: a third are shapeless, and the rest are heads."""
        count = len(like) // 3
        views = torch.zeros_like(like)
        grey, mask = map(
            torch.cat, zip(self._blobs(count), self._heads(len(like) - count), strict=True)
        )
        pair = torch.stack([smoothed(grey), smoothed(mask.float())], 1)
        views[:, :2] = pair.clamp_(0, 1).mul_(255).byte()[:, None]
        return views

    def _blobs(self, count: int) -> tuple[Tensor, Tensor]:
        (roughness,) = self._draw(count, 1)
        radii = 1.6 * self._x.square() + self._y.square() + roughness * self._noise(count)
        return 0.5 + 0.2 * self._noise(count), radii < 0.8

    def _heads(self, count: int) -> tuple[Tensor, Tensor]:
        """Ovals with hair, eyes and a mouth. The mask has the whole head, its face, or its hair."""
        width, fringe, eyes, tone, part, cut = self._draw(count, 6)
        # Where only the hair is taken, the view closes in on it.
        x, y = (self._x, self._y)
        x, y = x * torch.where(part > 0.5, 0.75, 1), torch.where(part > 0.5, y * 0.75 - 0.5, y)
        # Dark hair gives a ragged mask, which would otherwise pass for knuckles.
        ragged = 0.15 * (self._draw(count, 1)[0] + 1) * self._noise(count, 14) * (y < -0.2)
        head = (x / (0.72 + 0.1 * width)).square() + (y / 0.95).square() < 1 + ragged
        hair = y - 0.7 * x.square() < 0.2 * fringe - 0.5
        eye_line = y - 0.15 * eyes
        marks = ((x.abs() - 0.3).abs() < 0.14) & ((eye_line + 0.05).abs() < 0.08)
        marks |= (x.abs() < 0.24) & ((eye_line - 0.5).abs() < 0.05)
        grey = (0.55 - 0.25 * x.square() + 0.04 * self._noise(count)) * (1 - 0.6 * marks)
        neck = (x.abs() < 0.35) & (y > 0) & (cut > 0)
        taken = torch.where(part > 0.5, hair, ~hair | (part > -0.3)) & ~(marks & (cut.abs() > 0.5))
        return grey.where(~hair, 0.16 + 0.1 * tone), (head | neck) & taken

    def _noise(self, count: int, side: int = 6) -> Tensor:
        coarse = self._draw(count, side * side).view(side, side, count).permute(2, 0, 1)
        return F.interpolate(coarse[:, None], MOLD_SIDE, mode="bicubic")[:, 0]

    def _draw(self, count: int, kinds: int) -> Tensor:
        """``(kinds, count, 1, 1)`` in -1 to 1."""
        drawn = torch.rand(kinds, count, 1, 1, generator=self._generator)
        return (2 * drawn - 1).to(self._x.device)
