"""Crop and resize as batched tensor code."""

from torch import Tensor


def mix_taps(pixels: Tensor, planes: Tensor, rows: Tensor, columns: Tensor, fill: int) -> Tensor:
    *row_taps, row_weights = rows[:, :, None, :, None].unbind(1)
    *column_taps, column_weights = columns[:, :, None, None].unbind(1)
    lines = []
    for row_tap in row_taps:
        starts = planes[..., None, None] + row_tap
        left, right = (pixels.take(starts + tap).float() for tap in column_taps)
        lines.append(left.lerp_(right, column_weights.float() / 16))
    mixed = lines[0].lerp_(lines[1], row_weights.float() / 16).add_(0.5).byte()
    return mixed.masked_fill_((row_weights < 0) | (column_weights < 0), fill)
