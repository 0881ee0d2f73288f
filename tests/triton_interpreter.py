"""Runs cuts under Triton's interpreter, and watches their memory accesses for races.

Call it in a process started with ``TRITON_INTERPRET=1``. The interpreter runs one program
at a time and all its threads at once, so a race would never show in its results.
"""

import dataclasses
import random
from collections import defaultdict
from unittest.mock import patch

import numpy as np
import torch
from triton.runtime import interpreter

from gesturetorch.ops.mincut import solve, triton_backend

builder = interpreter.interpreter_builder


class Launch:
    """The accesses of one launch, checked against the rules that make it safe on a GPU."""

    def __init__(self, arguments):
        tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
        self.spans = [(x.data_ptr(), x.data_ptr() + x.nbytes) for x in tensors]
        self.program = None
        self.readers, self.written, self.since_barrier = defaultdict(set), {}, set()
        self.faults = set()

    def start(self, program):
        self.program = program
        self.barrier()

    def barrier(self):
        self.since_barrier.clear()

    def load(self, addresses):
        self._check_bounds(addresses)
        if not self.written.keys().isdisjoint(addresses):
            self.faults.add("a load of something stored in the same launch")
        self.since_barrier.update(addresses)
        for address in addresses:
            self.readers[address].add(self.program)

    def store(self, addresses, values):
        self._check_bounds(addresses)
        if not self.since_barrier.isdisjoint(addresses):
            self.faults.add("no barrier between a load and a store")
        for address, value in zip(addresses, values, strict=True):
            if self.readers[address] - {self.program}:
                self.faults.add("a store to something that another program loaded")
            if self.written.setdefault(address, value) != value:
                self.faults.add("two stores that disagree")

    def _check_bounds(self, addresses):
        if addresses:
            low, high = min(addresses), max(addresses)
            assert any(start <= low and high < end for start, end in self.spans), "out of bounds"


def interpret(graph, side=8, programs=triton_backend.PROGRAMS, shuffle=None, barriers=True):
    """Cut ``graph``, and return a dict of the mask, flow, faults, launches, visits and host waits.

    Args:
        shuffle: A seed for the order of the programs in each launch.
        barriers: Whether the kernels' barriers count.
    """
    launches, order, visits, waits, patched = [], [], [], [], set()
    call = interpreter.InterpretedFunction.__call__
    shuffler = random.Random(shuffle)
    run, set_index = interpreter.InterpretedFunction.run, builder.set_grid_idx
    load, store = builder.create_masked_load, builder.create_masked_store

    def watched_run(self, *arguments, grid, **options):
        launches.append(Launch(arguments))
        patched.clear()
        order[:] = range(grid[0])
        if shuffle is not None:
            shuffler.shuffle(order)
        run(self, *arguments, grid=grid, **options)

    def quick_call(self, *arguments, **options):
        """Patch the language, which takes a millisecond, once a module rather than once a call."""
        if self.fn.__module__ in patched:
            return self.rewrite()(*arguments, **options)
        patched.add(self.fn.__module__)
        return call(self, *arguments, **options)

    def start_program(x, y, z):
        launches[-1].start(order[x])
        set_index(order[x], y, z)

    def used(handle, mask):
        values, mask = np.broadcast_arrays(handle.data, mask.data)
        return values[mask.astype(bool)].tolist()

    def watched_load(pointers, mask, *rest):
        launches[-1].load(used(pointers, mask))
        return load(pointers, mask, *rest)

    def watched_store(pointers, values, mask, *rest):
        launches[-1].store(used(pointers, mask), used(values, mask))
        return store(pointers, values, mask, *rest)

    def barrier():
        # A tile's visit has one barrier, and four launches in five are of the tile kernel.
        if (len(launches) - 1) % 5:
            visits.append(len(launches))
        if barriers:
            launches[-1].barrier()

    def watched_truth(tensor):
        waits.append(len(launches))
        return bool(tensor.item())

    with (
        patch.multiple(triton_backend, BLOCK_SIDE=side, PROGRAMS=programs),
        patch.multiple(interpreter.InterpretedFunction, run=watched_run, __call__=quick_call),
        patch.multiple(
            builder,
            set_grid_idx=start_program,
            create_masked_load=watched_load,
            create_masked_store=watched_store,
            create_barrier=barrier,
            # Outside debug mode these checks are computed and then discarded.
            options=dataclasses.replace(builder.options, sanitize_overflow=False),
        ),
        patch.object(torch.Tensor, "__bool__", watched_truth),
    ):
        mask, flow = solve(*graph, keep_flow=True, backend="triton")
    return {
        "mask": mask,
        "flow": flow,
        "faults": set().union(*(launch.faults for launch in launches)),
        "launches": len(launches),
        "visits": len(visits),
        "waits": len(waits),
    }
