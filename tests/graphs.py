"""Grid graphs for min-cut tests, and PyMaxflow as their oracle."""

import maxflow
import numpy as np
import torch

STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))


def random_graph(seed, batch, height, width, directions=4, terminal=30, link=20):
    """Terminal, edges and reverse edges, with some links missing."""
    generator = torch.Generator().manual_seed(seed)

    def draw(low, high, *shape):
        return torch.randint(low, high + 1, shape, generator=generator, dtype=torch.int32)

    links = [draw(-link // 4, link, batch, directions, height, width).relu() for _ in range(2)]
    return draw(-terminal, terminal, batch, height, width), *links


def snake_graph(height, width):
    """One path that winds through every row, with its only weak link near the end."""
    terminal = torch.zeros(1, height, width, dtype=torch.int32)
    edges = torch.zeros(1, 2, height, width, dtype=torch.int32)
    edges[0, 0] = 9
    edges[0, 1, 0::2, -1] = 9
    edges[0, 1, 1::2, 0] = 9
    edges[0, 0, -1, width // 2] = 2
    terminal[0, 0, 0] = 50
    terminal[0, -1, -1 if height % 2 else 0] = -50
    return terminal, edges


def grid_links(edges, reverse_edges):
    """Flat tails, heads and both capacities of one grid's links."""
    height, width = edges.shape[1:]
    rows, columns = np.mgrid[:height, :width]
    for (dy, dx), ahead, back in zip(STEPS, edges.numpy(), reverse_edges.numpy(), strict=False):
        inside = (rows + dy < height) & (columns + dx >= 0) & (columns + dx < width)
        tails = (rows * width + columns)[inside]
        yield tails, tails + dy * width + dx, ahead[inside], back[inside]


def oracle(terminal, edges, reverse_edges=None):
    """One grid's least energy and smallest source side."""
    graph = maxflow.Graph[float]()
    nodes = graph.add_nodes(terminal.numel())
    # Built reversed, because PyMaxflow reports the smallest sink side.
    for tails, heads, ahead, back in grid_links(
        edges, edges if reverse_edges is None else reverse_edges
    ):
        graph.add_edges(tails, heads, back.astype(float), ahead.astype(float))
    values = terminal.flatten().double()
    graph.add_grid_tedges(nodes, (-values).relu().numpy(), values.relu().numpy())
    energy = graph.maxflow()
    return energy, torch.from_numpy(graph.get_grid_segments(nodes)).view(terminal.shape)


def energy(mask, terminal, edges, reverse_edges=None):
    """The capacity of one grid's cut."""
    side, values = mask.flatten().numpy(), terminal.flatten().double()
    total = float(values.relu()[~side].sum() + (-values).relu()[side].sum())
    for tails, heads, ahead, back in grid_links(
        edges, edges if reverse_edges is None else reverse_edges
    ):
        total += ahead[side[tails] & ~side[heads]].sum(dtype=float)
        total += back[~side[tails] & side[heads]].sum(dtype=float)
    return total
