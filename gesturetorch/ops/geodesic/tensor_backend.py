"""Bellman–Ford relaxation in plain tensor ops, one link further at each step."""

import torch
from torch import Tensor

from gesturetorch.ops.grid import FORWARD, link_ends

_STEPS_PER_CHECK = 16


def relax(distance: Tensor, lengths: Tensor) -> Tensor:
    arcs = []
    for direction, step in enumerate(FORWARD):
        tails, heads = link_ends(distance, *step)
        length = link_ends(lengths[:, direction], *step)[0]
        arcs += [(tails, heads, length), (heads, tails, length)]
    while True:
        before = distance.clone()
        for _ in range(_STEPS_PER_CHECK):
            for start, end, length in arcs:
                end.clamp_max_(start + length)
        if torch.equal(before, distance):
            return distance
