"""Synchronous push-relabel in plain tensor ops. It defines the op and runs on any device."""

import torch
from torch import Tensor

from gesturetorch.ops.grid import shift
from gesturetorch.ops.mincut.residual import arc_steps, link_flow, reversed_graph

_UNREACHABLE = 1 << 30
_SWEEPS_PER_RELABEL = 24
_STEPS_PER_CHECK = 8


def push_relabel(
    terminal: Tensor, edges: Tensor, reverse_edges: Tensor, flow: Tensor | None, keep_flow: bool
) -> tuple[Tensor, Tensor | None]:
    excess, residual = reversed_graph(terminal, edges, reverse_edges, flow)
    steps = arc_steps(edges.shape[1])
    while True:
        height = _distance_to_deficit(excess, residual, steps)
        reachable = height < _UNREACHABLE
        if not (reachable & (excess > 0)).any():
            return reachable, link_flow(residual, reverse_edges) if keep_flow else None
        for _ in range(_SWEEPS_PER_RELABEL):
            _push(excess, residual, height, steps)
            height = torch.where(excess > 0, _relabel(height, _closed(residual), steps), height)


def _push(excess: Tensor, residual: Tensor, height: Tensor, steps: list[tuple[int, int]]) -> None:
    """Push downhill along one direction at a time, so that no pixel has two senders at once."""
    for arc, (dy, dx) in enumerate(steps):
        downhill = (height == shift(height, dy, dx, _UNREACHABLE) + 1) & (height < _UNREACHABLE)
        sent = torch.minimum(excess.clamp_min(0), residual[:, arc]) * downhill
        received = shift(sent, -dy, -dx)
        residual[:, arc] -= sent
        residual[:, arc - len(steps) // 2] += received
        excess += received - sent


def _closed(residual: Tensor) -> Tensor:
    """Zero on the arcs with capacity left, and unreachable on the others."""
    return (residual == 0).int() * _UNREACHABLE


def _relabel(height: Tensor, closed: Tensor, steps: list[tuple[int, int]]) -> Tensor:
    """One above the lowest neighbour that an open arc leads to."""
    lowest = torch.full_like(height, _UNREACHABLE - 1)
    for arc, (dy, dx) in enumerate(steps):
        lowest = torch.minimum(lowest, torch.maximum(shift(height, dy, dx), closed[:, arc]))
    return lowest + 1


def _distance_to_deficit(excess: Tensor, residual: Tensor, steps: list[tuple[int, int]]) -> Tensor:
    """The global relabel: a breadth-first search, one level a step."""
    closed = _closed(residual)
    height = (excess >= 0).int() * _UNREACHABLE
    while True:
        for _ in range(_STEPS_PER_CHECK):
            before, height = height, torch.minimum(height, _relabel(height, closed, steps))
        if torch.equal(before, height):
            return height
