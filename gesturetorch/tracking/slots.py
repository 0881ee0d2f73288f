"""One followed hand of each stream: which region it is now, and whether it is a hand at all."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.devices import uses_cpu_kernels
from gesturetorch.tracking.palms import FingerCounter, Palms, Plane, find_palms
from gesturetorch.tracking.regions import choose_regions

# In working pixels. A smaller palm needs more proof, since specks and slivers can look like one.
_LEAST_RADIUS, _AMPLE_RADIUS, _CLEAR_RADIUS = 3.0, 5.5, 8.0
# In palm radii: around the middle of the hand, and from where a resident was first seen.
_NEAR, _ROAMING = 2.8, 2.0
# A lost hand is looked for in its last place, until this has used up that place's weight of 1.
_FORGETTING = 0.3
_PROOF_STUDIES = 2
# Shares of a region's pixels: that moved since the last study, and that are new to the scene.
_SWIFT, _TRAVELLED, _AT_HOME = 0.2, 0.6, 0.1
_LEAST_SIZE_RATIO = 0.5


@dataclass(frozen=True)
class Evidence:
    """What a frame shows, as halves: every second pixel of every second row.

    Attributes:
        whole_labels: The regions of the hand-coloured mask, at every pixel.
        depth: The distance to the mask's outside.
        heat: 0–1, high where skin moved last.
        novelty: 0–1, how surely a pixel is not the background's.
        moved: 0–1, how far it differs from the last frame that was studied.
        skin: 0–1, how far it could be anybody's skin.
        merit: All that speaks for its region being a hand.
    """

    whole_labels: Tensor
    labels: Tensor
    depth: Tensor
    heat: Tensor
    novelty: Tensor
    moved: Tensor
    skin: Tensor
    merit: Tensor


def holds_everywhere(flags: Tensor) -> bool:
    """Whether work that these flags make needless can be skipped. Asking is free only on a CPU."""
    return uses_cpu_kernels(flags.device) and bool(flags.all())


class Slot:
    """A place for one hand in each of B streams. Flags are ``(B, 1)`` floats, 0 or 1.

    Attributes:
        palms: With a radius of 0 where the slot is empty.
        near: A half map of where the hand may be next.
        confirmed: Whether it has moved or shown fingers.
        resident: Whether it was in view from the start, so that what lies behind it is unknown.
    """

    def __init__(self, streams: int, size: tuple[int, int], device: torch.device, eager: bool):
        self._plane, self._count_fingers = Plane(size, 2, device), FingerCounter(size, device)
        self._eager = eager
        self.palms = Palms(
            *(torch.zeros(streams, width, device=device).float() for width in (2, 1, 2))
        )
        self.near = torch.zeros(streams, size[0] // 2, size[1] // 2, device=device).float()
        self.confirmed = self.resident = self._streak = self.palms.radii
        self._home = self.palms.centres
        steps = torch.linspace(-0.8, 0.8, 5, device=device).float()
        self._spots = torch.cartesian_prod(steps, steps)
        self._pixel = 2 / (steps.new_tensor(size[::-1]) - 1)

    def advance(
        self, seen: Evidence, free: Tensor, loyalty: float, first: Palms | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Move on to the next frame that is studied.

        Args:
            seen: The frame.
            free: The half map of skin that earlier slots have left.
            loyalty: The merit of being the same hand as before.
            first: The first slot's palms, which a further hand must resemble in size.

        Returns:
            The hand's region, arm and all, as a whole map and as a half; and the half map of all
            regions that could be a hand.
        """
        plane = self._plane
        label, continues, plausible = choose_regions(
            seen.labels, free, plane.rim, seen.merit, self.near, loyalty
        )
        label = label[:, None].float()
        whole, joined = seen.whole_labels.clone().eq_(label), seen.labels.clone().eq_(label)
        region = joined * free
        last = Palms(self.palms.centres, self.palms.radii * continues, self.palms.directions)
        palms = find_palms(plane, region, seen.depth, seen.heat, last)
        near = plane.squares(palms.centres.lerp(palms.knuckles, 0.5))
        near = near.lt_((_NEAR * palms.radii[:, None]).square_())

        if first is not None:
            ratio = palms.radii / first.radii
            alike = (ratio > _LEAST_SIZE_RATIO) & (ratio < 1 / _LEAST_SIZE_RATIO) | ratio.isinf()
            continues = continues * alike
        self.resident = self.resident * (
            (palms.centres - self._home).norm(dim=1, keepdim=True) < palms.radii * _ROAMING
        )
        settled = continues * self.confirmed
        if holds_everywhere(settled):
            self.palms, self.near, self._streak = palms, near, torch.zeros_like(settled)
            return whole, region, plausible

        possible, proven, novelty = self._judge(seen, palms, region * near, near, whole)
        if first is not None:
            # Unlike a face, an arm comes in from the frame's edge.
            possible = possible * joined.mul_(plane.rim).amax((1, 2))[:, None]
            possible, proven = possible * alike, proven * alike
        present = continues.maximum(possible.maximum(proven) if self._eager else proven)
        fresh = present - continues
        self._streak = self._streak * (1 - settled)
        self.confirmed = (self.confirmed * (1 - fresh)).maximum(proven)
        self._home = self._home.lerp(palms.centres, fresh)
        self.resident = self.resident.lerp(novelty.lt_(_AT_HOME), fresh)
        self.palms = Palms(palms.centres, palms.radii * present, palms.directions)
        self.near = (self.near - _FORGETTING).clamp_min_(0).lerp_(near, present[:, None])
        return whole, region.mul_(present[:, None]), plausible

    def region_under_palm(self, labels: Tensor) -> Tensor:
        """The whole map of the region that covers most of the palm's last place."""
        spots = self._spots.mul(self.palms.radii[:, None]).add_(self.palms.centres[:, None])
        grid = spots.mul_(self._pixel).sub_(1)[:, None]
        under = F.grid_sample(labels[:, None], grid, "nearest", align_corners=True)[:, 0]
        under = under.where(under > 0, torch.nan).nanmedian(2, keepdim=True).values
        return labels.clone().eq_(under)

    def point_at(self, near: Tensor, centres: Tensor) -> None:
        """Take whatever region lies in this half map for a hand."""
        self.near, self._home = near, centres
        self.confirmed = self.resident = torch.ones_like(self.confirmed)

    def _judge(
        self, seen: Evidence, palms: Palms, hand: Tensor, near: Tensor, whole: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Whether this could be a hand, whether it has proved to be one, and its novelty.

        A head that sways is new to the scene only at its rim, is slow, and has no fingers.
        """
        stirring = seen.moved.minimum(seen.moved.roll(1, 1))  # Noise comes in single pixels.
        cues = torch.stack([seen.skin, seen.novelty, stirring], 1).mul_(hand[:, None])
        shares = cues.sum((2, 3)) / (hand.sum((1, 2))[:, None] + 1)
        skin, novelty, moved = shares.split(1, 1)
        all_skin = seen.skin * near
        alone = (all_skin * (seen.novelty - _TRAVELLED)).sum((1, 2))[:, None] > 0
        fingers, ample = self._count_fingers(whole, palms), palms.radii > _AMPLE_RADIUS

        possible = ((palms.radii > _LEAST_RADIUS) & (skin > 0.3)).float()
        arrived = (
            alone
            | ample & ((novelty > 0.5) | (moved > _SWIFT))
            | (moved > 2 * _SWIFT) & (novelty > _TRAVELLED)
        )
        gestured = fingers + (novelty > 0.3) >= 3
        self._streak = (self._streak + 1).mul_(arrived | gestured).mul_(possible)
        obvious = (fingers >= 3) & (palms.radii > _CLEAR_RADIUS)
        return possible, possible * ((self._streak >= _PROOF_STUDIES) | obvious), novelty
