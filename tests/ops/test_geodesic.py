from contextlib import nullcontext

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from gesturetorch.ops import geodesic_distance
from gesturetorch.ops.devices import portable_kernels
from gesturetorch.ops.geodesic import UNREACHED
from tests.graphs import grid_links, random_graph

backends = pytest.mark.parametrize("backend", [nullcontext, portable_kernels])


@backends
@given(seed=st.integers(0, 1000), height=st.integers(1, 20), width=st.integers(1, 20))
def test_matches_dijkstra(backend, seed, height, width):
    terminal, lengths, _ = random_graph(seed, 2, height, width)
    sources, lengths = terminal > 28, lengths**3 + 1
    sources[:, seed % height, seed % width] = True
    with backend():
        distance = geodesic_distance(sources, lengths)
    links = zip(*grid_links(lengths[1], lengths[1]), strict=True)
    tails, heads, values, _ = map(np.concatenate, links)
    graph = coo_array((values, (tails, heads)), shape=(height * width,) * 2)
    wanted = dijkstra(graph, directed=False, indices=np.flatnonzero(sources[1]), min_only=True)
    np.testing.assert_array_equal(distance[1].flatten(), wanted)


@backends
def test_no_source_and_huge_links_saturate(backend):
    sources = torch.zeros(2, 3, 4, dtype=torch.bool)
    sources[1, 0, 0] = True
    with backend():
        distance = geodesic_distance(sources, torch.full((2, 4, 3, 4), 2**31 - 1).int())
    assert torch.equal(distance, (~sources * UNREACHED).int())


def test_float_lengths_are_refused():
    with pytest.raises(TypeError, match="int32"):
        geodesic_distance(torch.ones(1, 2, 2, dtype=torch.bool), torch.ones(1, 4, 2, 2))
