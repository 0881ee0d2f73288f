"""The settings of the cut, and the presets that name sets of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from gesturetorch.ops.checks import check_choice, check_count

# No image is cut on more pixels than such a grid has cells: a large one is reduced first.
_MAX_SIDE = 1024


@dataclass(frozen=True)
class CutOptions:
    """How colour models and cuts alternate. The defaults are those of :func:`grabcut`.

    Attributes:
        side: The rounds run on a square working grid of this side, 8–1024, and one more cut then
            sharpens the outline on the pixels. ``None`` runs the rounds on the pixels.
        rounds: How many times the models are fitted and the graph is cut.
        components: Gaussians in each of the two colour mixtures.
        iterations: EM iterations in each round.
        random_seed: Start EM from random means with this seed, as the paper does, in place of the
            deterministic split.
        bits: Bits kept of each colour channel.
        smoothness: γ in the rounds, in nats for a link between equal colours.
        contrast: A factor on β; larger values let weaker edges attract the outline.
        shading: The share of a step in brightness that the rounds ignore, from 0 to 1: shadows
            and texture change brightness more than they change hue.
        colour_limit: The most, in nats, that a pixel's colour can count for either side.
        prior: A factor on what a pixel's place says: a box's centre, or the way to the strokes.
        pixel_smoothness: γ in the cut that sharpens the outline.
    """

    side: int | None = 128
    rounds: int = 3
    components: int = 5
    iterations: int = 1
    random_seed: int | None = None
    bits: int = 5
    smoothness: float = 6.5
    contrast: float = 3.0
    shading: float = 0.75
    colour_limit: float = 10.0
    prior: float = 1.0
    pixel_smoothness: float = 12.0

    def __post_init__(self) -> None:
        for name in ("rounds", "components", "iterations", "bits"):
            check_count(getattr(self, name), name)
        if self.side is not None and check_count(self.side, "side", least=8) > _MAX_SIDE:
            raise ValueError(f"side must be at most {_MAX_SIDE}, or None, not {self.side}")
        if self.random_seed is not None:
            check_count(self.random_seed, "random_seed", least=0)
        check_choice(self.bits, "bits", (4, 5, 6))
        if not 0 <= self.shading <= 1:
            raise ValueError(f"shading must lie in 0–1, not {self.shading}")
        for name in ("smoothness", "contrast", "colour_limit", "prior", "pixel_smoothness"):
            if not 0 <= getattr(self, name) <= 1e5:
                raise ValueError(f"{name} must lie in 0–100000, not {getattr(self, name)}")


#: Paper 1's energy and schedule.
PAPER = CutOptions(
    side=None,
    rounds=8,
    iterations=8,
    random_seed=0,
    bits=6,
    smoothness=50.0,
    contrast=1.0,
    shading=0.0,
    colour_limit=1e5,
    prior=0.0,
    pixel_smoothness=50.0,
)

T = TypeVar("T")


def from_preset(preset: str | T, presets: Mapping[str, T]) -> T:
    """The options that ``preset`` names, or ``preset`` itself if it is a set of options."""
    if isinstance(preset, type(presets["default"])):
        return preset
    check_choice(preset, "preset", presets)
    return presets[str(preset)]
