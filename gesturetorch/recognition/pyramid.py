"""Photos at ever smaller scales, from which crops of any size are read without aliasing."""

import math
from functools import cached_property
from importlib import import_module

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.devices import uses_cpu_kernels
from gesturetorch.recognition.resizing import resize

_SMALLEST_AREA = 48**2


class Pyramid:
    """``(n, 3, h, w)`` ``uint8`` images, and ``levels`` that have half the sides of the last."""

    def __init__(self, images: Tensor, *smaller: Tensor):
        self.levels = [images, *smaller]
        while self.levels[-1].shape[-2:].numel() > _SMALLEST_AREA:
            last = self.levels[-1]
            self.levels.append(resize(last, [side // 2 for side in last.shape[-2:]]))

    def resized(self, size: list[int]) -> Tensor:
        """The images at another size, made from the smallest level that is large enough."""
        large_enough = [level for level in self.levels if level.shape[-1] >= size[1]]
        return resize(large_enough[-1] if large_enough else self.levels[0], size)

    def crops(self, windows: Tensor, extents: Tensor, size: int) -> Tensor:
        """``(n, K, 3, size, size)`` floats in 0–1, each from the level that suits its window.

        Args:
            windows: ``(n, K, 5)``. Beyond an image, its edge repeats.
            extents: ``(n, 2)`` widths and heights of the images, in the windows' units.
            size: The side of a crop in pixels.
        """
        height, width = self.levels[0].shape[-2:]
        x, y, across, down, angle = windows.float().unbind(2)
        stride = (across * down).abs().sqrt() * (math.sqrt(height * width) / size)
        depths = stride.clamp_min(1).log2().add(0.3).floor().clamp_max(len(self.levels) - 1)
        cos, sin, scale = angle.cos(), angle.sin(), 0.5**depths
        columns = torch.stack([x, cos * across, -sin * down], 2)
        rows = torch.stack([y, sin * across, cos * down], 2)
        # (n, K, 2, 3): for x and for y in the level's pixels, the crop's centre and its two sides.
        maps = torch.stack([columns * width, rows * height], 2)
        maps = maps * (scale[..., None] / extents[:, None])[..., None]
        if uses_cpu_kernels(windows.device):
            sample = import_module(f"{__package__}.pyramid_numba").sample
            return sample(self.levels, depths, maps, size)
        return self._sample(depths, maps, size)

    def _sample(self, depths: Tensor, maps: Tensor, size: int) -> Tensor:
        height, width = self.levels[0].shape[-2:]
        steps = (torch.arange(size, device=maps.device) + 0.5) / size - 0.5
        scale, lower = 0.5 ** depths[..., None, None], depths[..., None, None] > 0

        def axis(dim: int, start: Tensor, length: Tensor) -> Tensor:
            centre, across, down = maps[:, :, -1 - dim, :, None, None].unbind(2)
            places = (centre + across * steps + down * steps[:, None]).clamp_min_(0.5)
            return (places.clamp_max_(length - 0.5) + start) * (2 / self._atlas.shape[dim]) - 1

        columns = axis(-1, width * (1 - 2 * scale) * lower, width * scale)
        rows = axis(-2, height * lower, height * scale)
        grid = torch.stack([columns, rows], -1).flatten(1, 2)
        crops = F.grid_sample(self._atlas, grid, align_corners=False).mul_(1 / 255)
        return crops.unflatten(2, (-1, size)).transpose(1, 2)

    @cached_property
    def _atlas(self) -> Tensor:
        """The smaller levels in a row below the first, so that one sampling call serves all."""
        images, *smaller = self.levels
        count, channels, height, width = images.shape
        atlas = images.new_empty((count, channels, height * 3 // 2, width), dtype=torch.float32)
        atlas[..., :height, :], atlas[..., height:, :] = images, 0
        for level in smaller:
            rows, columns = level.shape[-2:]
            atlas[..., height : height + rows, width - 2 * columns : width - columns] = level
        return atlas
