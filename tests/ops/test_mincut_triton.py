"""The Triton back end's results: under the interpreter everywhere, and on a GPU if there is one."""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest.mock import patch

import pytest
import torch

from gesturetorch.ops.grid import FORWARD, shift
from gesturetorch.ops.mincut import HARD, MAX_LINK, min_cut, solve
from tests.graphs import oracle, random_graph, snake_graph

watch = pytest.importorskip("tests.triton_interpreter", reason="needs Triton")


def snake():
    terminal, edges = snake_graph(9, 20)
    return terminal, edges, edges


def diagonals():
    """Two paths whose only way from tile to tile is through the corners."""
    terminal, edges = torch.zeros(1, 18, 18).int(), torch.zeros(1, 4, 18, 18).int()
    edges[0, 2], edges[0, 3] = 7 * torch.eye(18), 7 * torch.eye(18).flip(1)
    edges[0, 2, 14, 14], edges[0, 3, 2, 15] = 3, 2
    terminal[0, 0, 0], terminal[0, -1, -1], terminal[0, 0, -1], terminal[0, -1, 0] = 9, -9, 9, -9
    return terminal, edges, edges


def mixed_batch():
    """Images that finish at different times: at once, soon, and late."""
    terminal, edges, reverse_edges = random_graph(3, 5, 8, 11)
    terminal[0], terminal[1], terminal[2], edges[3] = 0, 5, -5, 0
    return terminal, edges, reverse_edges


def band(height=14, width=26, batch=1):
    """A free strip between hard sources and hard sinks, some of them beyond ``HARD``."""
    terminal, edges, reverse_edges = random_graph(4, batch, height, width, terminal=10)
    middle = width // 2
    terminal[..., : middle - 3], terminal[..., middle + 3 :] = HARD, -HARD
    terminal[:, 0, middle], terminal[:, 1, middle] = 2**31 - 1, -(2**31)
    return terminal, edges, reverse_edges


def largest_links():
    terminal, edges, _ = random_graph(5, 1, 9, 10, terminal=HARD + MAX_LINK)
    terminal[0, 3:6, 3:6], terminal[0, 4, 4] = -HARD, 1 - HARD
    return terminal, torch.full_like(edges, MAX_LINK), torch.full_like(edges, MAX_LINK)


def warm_start():
    terminal, edges, reverse_edges = random_graph(6, 1, 11, 13)
    flow = solve(terminal, edges, reverse_edges, keep_flow=True, backend="numba").flow
    return terminal + random_graph(7, 1, 11, 13, terminal=6)[0], edges, reverse_edges, flow


def wild_flow():
    """A starting flow that is over capacity, and on links off the grid."""
    terminal, edges, reverse_edges = band(7, 10)
    return terminal, edges, reverse_edges, (random_graph(8, 1, 7, 10)[1] - 7) * 10**8


CASES = {
    "ragged": lambda: random_graph(0, 1, 13, 17),
    "whole tiles": lambda: random_graph(1, 1, 12, 12),
    "four-connected": lambda: random_graph(2, 2, 9, 14, directions=2),
    "one pixel": lambda: random_graph(0, 3, 1, 1),
    "one row": lambda: random_graph(0, 1, 1, 27),
    "one column": lambda: random_graph(0, 1, 27, 1),
    "snake": snake,
    "diagonals": diagonals,
    "mixed batch": mixed_batch,
    "band": band,
    "largest links": largest_links,
    "warm start": warm_start,
    "wild flow": wild_flow,
}


def assert_exact(graph, mask, flow):
    """The mask is the CPU back end's, and the flow is feasible and proves that it is minimal."""
    terminal, edges, reverse_edges = graph[:3]
    assert torch.equal(mask, solve(*graph[:3], backend="numba").mask)
    left = terminal.long()
    for direction, (dy, dx) in enumerate(FORWARD[: edges.shape[1]]):
        on_grid = shift(torch.ones_like(terminal), dy, dx)
        ahead, back = edges[:, direction] * on_grid, reverse_edges[:, direction] * on_grid
        sent, head = flow[:, direction], shift(mask, dy, dx)
        assert ((-back <= sent) & (sent <= ahead)).all()
        assert (sent == ahead)[mask & ~head].all()
        assert (sent == -back)[~mask & head].all()
        left = left - sent + shift(sent, -dy, -dx)
    assert (left[mask] >= 0).all()
    assert (left[~mask] <= 0).all()


@pytest.fixture(scope="module")
def interpreted():
    """``interpret`` in a process of its own: Triton reads its mode once, as kernels are defined."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        with patch.dict(os.environ, TRITON_INTERPRET="1"):
            pool.submit(int).result()
        yield lambda graph, **options: pool.submit(watch.interpret, graph, **options).result()


@pytest.mark.parametrize("case", CASES)
def test_interpreted_cut_is_exact_and_free_of_races(interpreted, case):
    graph = CASES[case]()
    run = interpreted(graph, shuffle=0)
    assert_exact(graph, run["mask"], run["flow"])
    assert not run["faults"]


def test_full_size_tiles_agree_with_pymaxflow(interpreted):
    from gesturetorch.ops.mincut.triton_backend import BLOCK_SIDE

    graph = random_graph(9, 1, 17, 31)
    run = interpreted(graph, side=BLOCK_SIDE)
    assert torch.equal(run["mask"][0], oracle(*(x[0] for x in graph))[1])
    assert not run["faults"]


def test_tile_order_and_program_count_do_not_change_the_flow(interpreted):
    graph = random_graph(10, 1, 15, 16)
    first = interpreted(graph)
    for options in ({"shuffle": 1}, {"programs": 1}, {"programs": 3, "shuffle": 2}):
        assert torch.equal(interpreted(graph, **options)["flow"], first["flow"])


def test_more_tiles_than_the_programs_can_hold(interpreted):
    graph = random_graph(11, 35, 1, 2, directions=2)
    run = interpreted(graph, programs=1)
    assert_exact(graph, run["mask"], run["flow"])


def test_launches_and_waits_do_not_grow_with_the_batch(interpreted):
    graph = random_graph(12, 1, 4, 8, directions=2)
    one, many = interpreted(graph), interpreted([torch.cat([x] * 16) for x in graph])
    assert (many["launches"], many["waits"]) == (one["launches"], one["waits"])
    assert 0 < one["waits"] <= one["launches"] / 20


def test_hard_tiles_and_finished_images_are_visited_only_once(interpreted):
    graph = band(12, 12)
    alone = interpreted(graph)
    fixed = (torch.full_like(graph[0], HARD), *graph[1:])
    beside, batched = (
        [torch.cat(x, axis) for x in zip(fixed, graph, strict=True)] for axis in (-1, 0)
    )
    assert alone["visits"] > 12
    assert interpreted(beside)["visits"] == alone["visits"] + 4
    assert interpreted(batched)["visits"] == alone["visits"] + 4


def test_the_flow_of_a_solved_graph_needs_no_push(interpreted):
    graph = random_graph(13, 1, 6, 6)
    cold = interpreted(graph)
    warm = interpreted((*graph, cold["flow"]))
    assert torch.equal(warm["flow"], cold["flow"])
    assert warm["visits"] == 4 < cold["visits"]


def test_the_race_watch_sees_a_missing_barrier(interpreted):
    faults = interpreted(random_graph(0, 1, 3, 3), barriers=False)["faults"]
    assert faults == {"no barrier between a load and a store"}


def test_the_race_watch_sees_programs_that_touch():
    memory = torch.zeros(2, dtype=torch.int8)
    launch, first, second = watch.Launch([memory]), memory.data_ptr(), memory.data_ptr() + 1
    launch.start(0)
    launch.load([first])
    launch.store([second], [1])
    launch.start(1)
    launch.store([second], [1])
    assert not launch.faults
    launch.store([first, second], [1, 0])
    launch.load([second])
    assert len(launch.faults) == 3
    with pytest.raises(AssertionError, match="out of bounds"):
        launch.load([second + 1])


def test_cpu_tensors_are_refused_without_the_interpreter(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(ValueError, match="needs CUDA tensors"):
        min_cut(*snake_graph(3, 3), backend="triton")


LARGE_CASES = {
    "photo size": lambda: random_graph(0, 3, 480, 640),
    "long snake": lambda: (*snake_graph(61, 200), snake_graph(61, 200)[1]),
    "full-size band": lambda: band(1080, 1920, batch=2),
    "many images": lambda: random_graph(0, 70_000, 3, 15),
}


@pytest.mark.cuda
@pytest.mark.parametrize("case", CASES | LARGE_CASES)
def test_gpu_cut_is_exact_and_repeatable(case):
    graph = (CASES | LARGE_CASES)[case]()
    on_gpu = [x.cuda() for x in graph]
    mask, flow = solve(*on_gpu, keep_flow=True, backend="triton")
    assert_exact(graph, mask.cpu(), flow.cpu())
    for _ in range(5):
        assert torch.equal(solve(*on_gpu, keep_flow=True, backend="triton").flow, flow)


@pytest.mark.cuda
def test_gpu_cut_follows_the_device_and_stream_of_its_caller():
    graph = random_graph(0, 2, 100, 130)
    device = torch.device("cuda", torch.cuda.device_count() - 1)
    with torch.cuda.stream(torch.cuda.Stream(device)), torch.cuda.device(0):
        mask, flow = solve(*(x.to(device) for x in graph), keep_flow=True, backend="triton")
        assert_exact(graph, mask.cpu(), flow.cpu())
