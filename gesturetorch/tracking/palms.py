"""The geometry of a region of skin: its palm, the way it points, its fingers and its wrist."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

# In palm radii: the wrist lies behind the centre, and the fingers end within reach of the knuckles.
_WRIST, _REACH = 1.25, 3.3
# In depth: what a palm gains by each pixel towards the free end, and loses by each that it jumps.
_TIP_GAIN, _JUMP_COST = 0.08, 0.05
_RADIUS_MEMORY = 0.6
_COLD_DEPTH = 0.4
# Fingers cross the first two of these rings, and nothing of a hand crosses the third.
_RINGS, _RING_ANGLE, _RING_POINTS = (1.9, 2.3, 4.8), 1.7, 64


class Palms(NamedTuple):
    """A palm for each stream, in working pixels. A radius of 0 is no palm.

    Attributes:
        centres: ``(B, 2)`` x and y.
        radii: ``(B, 1)``, of the largest circle inside the skin.
        directions: ``(B, 2)`` unit vectors from the wrist to the fingers.
    """

    centres: Tensor
    radii: Tensor
    directions: Tensor

    @property
    def knuckles(self) -> Tensor:
        return self.centres.addcmul(self.radii, self.directions)


class Plane:
    """The coordinates of every ``stride``-th pixel of a frame, and maps made of them."""

    def __init__(self, size: tuple[int, int], stride: int, device: torch.device):
        self._ys, self._xs = (
            torch.arange(0.0, side, stride, device=device).float() for side in size
        )
        ys, xs = torch.meshgrid(self._ys, self._xs, indexing="ij")
        self.stride = stride
        self.points = torch.stack([xs, ys], -1).view(-1, 2)
        self.rim = F.pad(torch.zeros_like(xs)[1:-1, 1:-1], (1, 1, 1, 1), value=1)
        self._moments = torch.stack([xs, ys, torch.ones_like(xs)])

    def along(self, origins: Tensor, directions: Tensor) -> Tensor:
        """``(B, h, w)`` signed distances from ``origins`` in ``directions``."""
        xs = (self._xs - origins[:, :1]).mul_(directions[:, :1])
        ys = (self._ys - origins[:, 1:]).mul_(directions[:, 1:])
        return xs[:, None] + ys[:, :, None]

    def squares(self, origins: Tensor) -> Tensor:
        """``(B, h, w)`` squared distances from ``origins``."""
        xs, ys = (self._xs - origins[:, :1]).square_(), (self._ys - origins[:, 1:]).square_()
        return xs[:, None] + ys[:, :, None]

    def centroids(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """The ``(B, 2)`` centres of mass of ``(B, h, w)`` maps, and the ``(B, 1)`` masses."""
        sums, mass = (maps[:, None] * self._moments).sum((2, 3)).split(2, 1)
        return sums / (mass + 1e-6), mass * self.stride**2


def find_palms(plane: Plane, regions: Tensor, depth: Tensor, heat: Tensor, last: Palms) -> Palms:
    """The palm of each region: a thick place near the end that is not attached to the frame's edge.

    Args:
        plane: The pixels of the three ``(B, h, w)`` maps.
        regions: 1 on the region.
        depth: The distance to the nearest pixel that is not skin.
        heat: 0–1, high where skin moved last.
        last: The palms of the frame before.
    """
    known = last.radii.sign()
    middle, area = plane.centroids(regions)
    root, contact = plane.centroids(regions * plane.rim)
    entering = _unit(middle - root) * (contact * (area + 1).rsqrt() * 6).clamp_max_(1)
    rough = (entering * 2).addcmul_(last.directions, known)
    rough[:, 1].sub_(0.4)  # With nothing else to go by, hands point up.
    rough = _unit(rough)

    depth = depth * regions
    worth = (heat * (1 - _COLD_DEPTH)).add_(_COLD_DEPTH).mul_(depth)
    too_thin = (worth * 2).le_(worth.amax((1, 2), keepdim=True))
    worth = worth.add_(plane.along(middle, rough), alpha=_TIP_GAIN).sub_(too_thin, alpha=1e3)
    worth = worth.addcmul_(plane.squares(last.centres).sqrt_(), known[:, None], value=-_JUMP_COST)
    best = worth.flatten(1).argmax(1, keepdim=True)
    centres = plane.points[best[:, 0]]
    radii = depth.flatten(1).gather(1, best).lerp_(last.radii, known * _RADIUS_MEMORY)

    # What is thick and just outside the palm is the forearm, since fingers are thin.
    squares = plane.squares(centres).div_(radii.square()[:, None] + 1e-6)
    ring = squares.sub_(5.35).abs_().lt_(3.65)
    arm, mass = plane.centroids(depth.sub_(radii[:, None], alpha=0.3).clamp_min_(0).mul_(ring))
    local = _unit(centres - arm) * (mass / (0.15 * radii**3 + 1e-3)).clamp_max_(1)
    agrees = (local * rough).sum(1, keepdim=True).gt_(0.2)
    return Palms(centres, radii, _unit(rough.addcmul_(local, agrees)))


def hand_zones(plane: Plane, palms: Palms) -> Tensor:
    """``(B, h, w)``: 1 where the hand can be, which is past the wrist and within reach."""
    radii = palms.radii[:, None]
    past_wrist = plane.along(palms.centres, palms.directions).gt_(-_WRIST * radii)
    return past_wrist.mul_(plane.squares(palms.knuckles).lt_((_REACH * radii).square()))


def arm_zones(plane: Plane, palms: Palms) -> Tensor:
    """``(B, h, w)``: 1 around, in line with or far behind the palm, where no other can be."""
    radii, (x, y) = palms.radii[:, None], palms.directions.unbind(1)
    in_line = plane.along(palms.centres, torch.stack([y, -x], 1)).abs_().lt_(1.6 * radii)
    in_line = in_line.maximum(plane.squares(palms.centres).lt_((2.4 * radii).square()))
    return in_line.maximum(plane.along(palms.centres, palms.directions).lt_(-2.5 * radii))


class FingerCounter:
    """Counts the thin things that stand out from a palm, in ``(B, h, w)`` maps of this size."""

    def __init__(self, size: tuple[int, int], device: torch.device):
        angles = torch.linspace(-_RING_ANGLE, _RING_ANGLE, _RING_POINTS, device=device).float()
        self._rings = torch.polar(torch.tensor(_RINGS, device=device).float()[:, None], angles)
        self._pixel = torch.tensor([2 / size[1], 2 / size[0]], device=device).float()

    def __call__(self, regions: Tensor, palms: Palms) -> Tensor:
        """``(B, 1)`` counts; 0 for a region that is too broad or too long to be a hand."""
        centres = torch.view_as_complex(palms.centres + 0.5)[:, None, None]
        axes = torch.view_as_complex(palms.directions * palms.radii)[:, None, None]
        grid = torch.view_as_real(self._rings * axes + centres).mul_(self._pixel).sub_(1)
        rings = F.grid_sample(regions[:, None], grid, align_corners=False)[:, 0].gt_(0.5)
        broad = rings[:, :2, 2:] * rings[:, :2, 1:-1] * rings[:, :2, :-2]  # Specks are narrower.
        counts = broad.diff().clamp_min_(0).sum(2).amin(1, keepdim=True)
        cover = rings.mean(2)
        return counts.mul_(cover[:, 1:2].lt_(0.4)).mul_(cover[:, 2:].lt_(0.02))


def _unit(vectors: Tensor) -> Tensor:
    return vectors * vectors.square().sum(1, keepdim=True).add_(1e-9).rsqrt_()
