"""The band-links op, and its tensor back end. Capacities come from a table, so both agree."""

from importlib import import_module

import torch
from torch import Tensor

from gesturetorch.ops.devices import uses_cpu_kernels
from gesturetorch.ops.grid import FORWARD, link_ends
from gesturetorch.ops.mincut import HARD
from gesturetorch.ops.registry import register_op


def band_links(images: Tensor, terminal: Tensor, scale: Tensor, table: Tensor) -> Tensor:
    """The ``edges`` of a cut: zero off the grid, and between two pixels that are both fixed.

    Args:
        images: ``(B, 3, H, W)`` ``uint8``.
        terminal: ``(B, H, W)`` ``int32``, the cut's terminal capacities.
        scale: ``(B,)`` ``float32`` factors from a squared colour step to a column of ``table``.
        table: ``(4, L)`` ``int32`` capacities for each direction. Larger steps take the last.
    """
    return _op(images, terminal, scale, table)


def _output(images: Tensor, terminal: Tensor, scale: Tensor, table: Tensor) -> Tensor:
    return terminal.new_zeros(len(terminal), 4, *terminal.shape[1:])


def _dispatch(images: Tensor, terminal: Tensor, scale: Tensor, table: Tensor) -> Tensor:
    edges = _output(images, terminal, scale, table)
    if uses_cpu_kernels(images.device):
        inputs = (tensor.contiguous() for tensor in (images, terminal, scale, table))
        import_module(f"{__package__}.numba_backend").fill(edges, *inputs)
        return edges
    colours, free = images.float(), terminal.abs() < HARD
    for direction, step in enumerate(FORWARD):
        steps = torch.sub(*link_ends(colours, *step)).square_().sum(1)
        columns = steps.mul_(scale.view(-1, 1, 1)).clamp_max_(table.shape[1] - 1).int()
        capacities = table[direction].index_select(0, columns.flatten()).view_as(columns)
        needed = torch.logical_or(*link_ends(free, *step))
        torch.mul(capacities, needed, out=link_ends(edges[:, direction], *step)[0])
    return edges


_op = register_op(
    "band_links",
    "(Tensor images, Tensor terminal, Tensor scale, Tensor table) -> Tensor",
    _dispatch,
    _output,
)
