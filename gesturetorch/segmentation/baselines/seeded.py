"""What the baselines share: the check of their arguments, and seeds of only one kind."""

from collections.abc import Callable

from torch import Tensor

from gesturetorch.ops.checks import check_tensor
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND, UNKNOWN, ImageBatch, Stack
from gesturetorch.segmentation.priors import frame_edge


def run_seeded(
    method: Callable[[Tensor, Tensor], Tensor], images: Tensor, seeds: Tensor, bytes_per_pixel: int
) -> Tensor:
    """Check the arguments, and run ``method`` on chunks of ``uint8`` images and their seeds."""

    def run(stack: Stack) -> Tensor:
        assert stack.seeds is not None
        return method(stack.images, _with_both_kinds(stack.seeds))

    batch = ImageBatch(images, seeds=check_tensor(seeds, "seeds", "... H W"))
    results = batch.masks(lambda stacks: [run(stack) for stack in stacks], bytes_per_pixel)
    return check_tensor(results, "images", "... H W")


def _with_both_kinds(seeds: Tensor) -> Tensor:
    """With no background seed the edge stands in, and with no foreground seed every pixel does."""
    no_object, no_background = (
        ~(seeds == label).any((1, 2), keepdim=True) for label in (FOREGROUND, BACKGROUND)
    )
    free_edge = frame_edge(seeds) & (seeds == UNKNOWN)
    return seeds.masked_fill(no_object | (no_background & free_edge), BACKGROUND)
