from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gesturetorch.data.synthetic import synthetic_hands
from gesturetorch.ops import max_flow, min_cut, skin_score
from gesturetorch.ops.grid import FORWARD, shift
from gesturetorch.ops.mincut import HARD, MAX_LINK, op
from gesturetorch.segmentation import energy as gibbs
from tests.graphs import energy, oracle, random_graph, snake_graph

backends = pytest.mark.parametrize("backend", ["numba", "tensor"])


def assert_minimal(masks, terminal, edges, reverse=None):
    for index, mask in enumerate(masks):
        graph = terminal[index], edges[index], None if reverse is None else reverse[index]
        least, smallest = oracle(*graph)
        assert energy(mask, *graph) == least
        assert torch.equal(mask, smallest)


@backends
@given(
    seed=st.integers(0, 10_000),
    height=st.integers(1, 14),
    width=st.integers(1, 14),
    directions=st.sampled_from([2, 4]),
    strength=st.sampled_from([1, 5, 60]),
    directed=st.booleans(),
)
def test_random_grids_match_pymaxflow(backend, seed, height, width, directions, strength, directed):
    terminal, edges, reverse = random_graph(seed, 2, height, width, directions, strength)
    reverse = reverse if directed else None
    masks = min_cut(terminal, edges, reverse_edges=reverse, backend=backend)
    assert_minimal(masks, terminal, edges, reverse)


@backends
@pytest.mark.parametrize("size", [(1, 300), (300, 1), (2, 150), (150, 2)])
def test_thin_grids(backend, size):
    terminal, edges, _ = random_graph(1, 1, *size, terminal=6)
    assert_minimal(min_cut(terminal, edges, backend=backend), terminal, edges)


@pytest.mark.parametrize(("backend", "side"), [("numba", 200), ("tensor", 21)])
def test_snaking_path(backend, side):
    terminal, edges = snake_graph(side, side)
    masks = min_cut(terminal, edges, backend=backend)
    assert masks.sum() > side * (side - 1)
    assert_minimal(masks, terminal, edges)


@pytest.mark.parametrize(("backend", "side"), [("numba", 160), ("tensor", 48)])
def test_photo_graphs(backend, side):
    images = synthetic_hands(2, size=(side, side)).images
    steps = gibbs.colour_steps(images)
    contrasts = steps * gibbs.contrast_scale(steps).view(-1, 1, 1, 1)
    edges = gibbs.links(gibbs.contrast_weights(contrasts, 20))
    terminal = gibbs.terminals(6 * skin_score(images) - 2, None)
    masks = min_cut(terminal, edges, backend=backend)
    assert masks.any()
    assert_minimal(masks, terminal, edges)


@backends
@given(seed=st.integers(0, 10_000), directions=st.sampled_from([2, 4]))
def test_flow_proves_the_cut_from_any_start(backend, seed, directions):
    terminal, edges, reverse = random_graph(seed, 2, 9, 11, directions)
    terminal = torch.where(terminal.abs() > 24, terminal.sign() * HARD, terminal)
    start = random_graph(seed + 1, 2, 9, 11, directions, link=60)[1] - 15
    mask, flow = max_flow(terminal, edges, reverse_edges=reverse, flow=start, backend=backend)
    assert_minimal(mask, terminal, edges, reverse)
    left = terminal.clone()
    for direction, (dy, dx) in enumerate(FORWARD[:directions]):
        sent = flow[:, direction]
        assert ((sent <= edges[:, direction]) & (sent >= -reverse[:, direction])).all()
        leaving = mask & shift(~mask, dy, dx)
        assert torch.equal(sent[leaving], edges[:, direction][leaving])
        left += shift(sent, -dy, -dx) - sent
    assert (left[mask] >= 0).all()
    assert (left[~mask] <= 0).all()


@backends
def test_largest_capacities_do_not_overflow(backend):
    terminal, edges, _ = random_graph(3, 2, 8, 8, terminal=40, link=4)
    edges *= MAX_LINK // 4
    terminal = terminal.long() * (MAX_LINK // 4)
    terminal[0, 0, :2] = torch.tensor([2**40, -(2**40)])
    assert_minimal(min_cut(terminal, edges, backend=backend), terminal, edges)
    extremes = torch.tensor([[[2**31 - 1, -(2**31)]]], dtype=torch.int32)
    assert min_cut(extremes, edges[:1, :, :1, :2], backend=backend).tolist() == [[[True, False]]]


def test_floats_are_scaled_for_each_image(device):
    terminal, edges, _ = random_graph(4, 3, 12, 12, link=16)
    scale = torch.tensor([2.0**-40, 1, 2.0**40]).view(3, 1, 1)
    masks = min_cut((terminal * scale).to(device), (edges * scale[:, None]).to(device))
    assert masks.device.type == device.type
    assert_minimal(masks.cpu(), terminal, edges)


def test_infinite_terminals_and_no_links():
    terminal = torch.tensor([[[torch.inf, -0.1, 1e-9, -torch.inf]]])
    assert min_cut(terminal, torch.zeros(1, 4, 1, 4)).tolist() == [[[True, False, True, False]]]
    assert min_cut(terminal, torch.ones(1, 4, 1, 4)).tolist() == [[[True, False, False, False]]]


def test_links_off_the_grid_may_hold_anything():
    terminal, edges, _ = random_graph(5, 1, 6, 6)
    spoilt = edges.clone()
    spoilt[:, 0, :, -1], spoilt[:, 1:, -1], spoilt[:, 3, :, 0] = -1, 2**30, -7
    assert torch.equal(min_cut(terminal, spoilt), min_cut(terminal, edges))


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 3), (2, 3, 0)])
@pytest.mark.parametrize("dtype", [torch.int32, torch.float32])
def test_empty_input(shape, dtype):
    edges = torch.zeros(shape[0], 4, *shape[1:], dtype=dtype)
    mask, flow = max_flow(torch.zeros(shape, dtype=dtype), edges)
    assert (mask.shape, flow.shape) == (shape, edges.shape)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (torch.full((1, 4, 3, 3), -1), "negative"),
        (torch.full((1, 4, 3, 3), MAX_LINK + 1), "at most 2²⁶"),
        (torch.full((1, 4, 3, 3), torch.nan), "NaN"),
        (torch.full((1, 4, 3, 3), torch.inf), "finite"),
        (torch.ones(1, 3, 3, 3), "2 or 4 directions"),
        (torch.ones(1, 4, 3, 2), "shape"),
    ],
)
def test_bad_links_are_refused(edges, message):
    with pytest.raises(ValueError, match=message):
        min_cut(torch.zeros(1, 3, 3, dtype=torch.int32), edges)


def test_strided_input_is_left_unchanged():
    terminal, edges, _ = (x.mT for x in random_graph(6, 2, 7, 10))
    copies = terminal.clone(), edges.clone()
    assert_minimal(max_flow(terminal, edges).mask, *copies)
    assert torch.equal(terminal, copies[0])
    assert torch.equal(edges, copies[1])


@pytest.mark.usefixtures("two_threads")
def test_python_threads_and_forked_workers():
    graphs = [random_graph(seed, 3, 40, 40, terminal=9)[:2] for seed in range(6)]
    expected = [min_cut(*graph) for graph in graphs]
    with ThreadPoolExecutor(3) as pool:
        assert all(map(torch.equal, pool.map(lambda graph: min_cut(*graph), graphs), expected))
    loader = torch.utils.data.DataLoader(
        graphs,
        batch_size=None,
        collate_fn=lambda graph: min_cut(*graph),
        num_workers=2,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert all(torch.equal(a, b) for a, b in zip(loader, expected, strict=True))


def test_cuda_without_pythons_headers_takes_the_tensor_back_end(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "cc")
    monkeypatch.setattr(op, "_has_triton", lambda: True)
    monkeypatch.setattr(op, "_can_build_launcher", op._can_build_launcher.__wrapped__)
    monkeypatch.setattr(op.sysconfig, "get_config_var", lambda name: tmp_path)
    with pytest.warns(UserWarning, match="python3-dev"):
        assert op._default_backend(torch.device("cuda")) == "tensor"
    (tmp_path / "Python.h").touch()
    assert op._default_backend(torch.device("cuda")) == "triton"
