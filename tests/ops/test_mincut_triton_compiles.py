"""The kernels compile for real GPUs, from the very arguments that the back end launches with."""

import re
import subprocess
from collections import defaultdict
from types import SimpleNamespace

import pytest
import torch

from tests.graphs import random_graph

triton = pytest.importorskip("triton")


@pytest.fixture(params=[80, 90], ids="sm_{}".format)
def compiled(request, monkeypatch):
    """A function that compiles what a graph's cut would launch, and returns it by kernel name."""
    from triton.backends.compiler import GPUTarget

    from gesturetorch.ops.mincut import triton_backend

    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", request.param, 32),
        get_current_device=lambda: f"sm_{request.param}",
        get_current_stream=lambda device: 0,
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    kernels = defaultdict(set)
    run = triton.JITFunction.run

    def compile_only(self, *arguments, warmup, **options):
        kernels[self.__name__].add(run(self, *arguments, warmup=True, **options))
        if self is triton_backend.advance:
            arguments[self.arg_names.index("phase_ptr")].fill_(triton_backend.FINISHED.value)

    monkeypatch.setattr(triton.JITFunction, "run", compile_only)

    def compile_cut(terminal, edges, reverse_edges, flow=None):
        triton_backend._drain(*triton_backend._reversed_graph(terminal, edges, reverse_edges, flow))
        return kernels

    return compile_cut


@pytest.mark.parametrize("directions", [2, 4])
def test_every_kernel_compiles_without_spills(compiled, directions, tmp_path):
    graph = random_graph(0, 2, 20, 30, directions)
    compiled(*graph)
    kernels = compiled(*graph, torch.zeros_like(graph[1]))
    counts = {name: len(variants) for name, variants in kernels.items()}
    assert counts == {"build_graph": 2, "visit_tiles": 1, "advance": 1}
    for kernel in set().union(*kernels.values()):
        binary = tmp_path / "kernel.cubin"
        binary.write_bytes(kernel.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert re.findall(r"(?:STACK|LOCAL):(\d+)", usage) == ["0", "0"], usage


def test_no_size_or_alignment_compiles_a_kernel_again(compiled):
    for shape in ((2, 20, 30), (1, 1, 1), (16, 16, 112), (3, 33, 1)):
        graph = random_graph(0, shape[0] + 1, *shape[1:])
        kernels = compiled(*(x[1:] for x in graph))
    assert [len(variants) for variants in kernels.values()] == [1, 1, 1]
