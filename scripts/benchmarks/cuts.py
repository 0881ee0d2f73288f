"""min_cut beside PyMaxflow's solve, on the graphs of plain full-size GrabCut."""

from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import maxflow
import numpy as np
import torch
from benchmarks.photos import Photo, boxed_photos
from benchmarks.timing import report, timed
from torch import Tensor

from gesturetorch import ops
from gesturetorch.ops.grid import FORWARD
from gesturetorch.segmentation import energy
from gesturetorch.segmentation.colours import colour_preference, fit_models
from gesturetorch.segmentation.options import PAPER
from gesturetorch.segmentation.rounds import Grid, both_sides
from gesturetorch.segmentation.seeds import with_boxes

ROUNDS = 5
OPTIONS = replace(PAPER, random_seed=None, iterations=2)


def run(data: Path) -> None:
    rows = [_times(photo) for photo in boxed_photos(data)]
    first, first_peer, last, last_peer, warm = map(geometric_mean, zip(*rows, strict=True))
    note = f"geometric means of {len(rows)}; equal masks"
    report("min_cut, first round", first, "PyMaxflow", first_peer, note)
    report("min_cut, last round", last, "PyMaxflow", last_peer, note)
    report("max_flow, last round, flow kept", warm, "PyMaxflow, cold", last_peer, note)


def _times(photo: Photo) -> list[float]:
    images = photo.image[None]
    grid = Grid.of(images, images.float(), OPTIONS)
    seeds = with_boxes(None, torch.tensor([photo.box]), grid.shape)
    mask, models, flow, times = seeds == 0, None, None, []
    for index in range(ROUNDS):
        models = fit_models(grid.palette, both_sides(mask), models, OPTIONS)
        preference = colour_preference(grid.palette, models, OPTIONS.colour_limit)
        terminal = energy.terminals(preference, seeds)
        (mask, flow), warm = timed(lambda t, f: ops.max_flow(t, grid.edges, flow=f), terminal, flow)
        if index in (0, ROUNDS - 1):
            cold, ours = timed(ops.min_cut, terminal, grid.edges)
            wanted, theirs = _pymaxflow(terminal[0], grid.edges[0])
            if not (torch.equal(cold[0], wanted) and torch.equal(mask[0], wanted)):
                raise SystemExit("min_cut and PyMaxflow disagree")
            times += [ours, theirs]
    return [*times, warm]


def _pymaxflow(terminal: Tensor, edges: Tensor) -> tuple[Tensor, float]:
    """The smallest source side, as the sink side of the reversed graph, and the solve's seconds."""
    graph = maxflow.Graph[int]()
    nodes = graph.add_grid_nodes(terminal.shape)
    for (dy, dx), links in zip(FORWARD, edges.numpy(), strict=True):
        structure = np.zeros((3, 3))
        structure[1 + dy, 1 + dx] = 1
        graph.add_grid_edges(nodes, weights=links, structure=structure, symmetric=True)
    graph.add_grid_tedges(nodes, (-terminal).relu().numpy(), terminal.relu().numpy())
    seconds = timed(graph.maxflow)[1]
    return torch.from_numpy(graph.get_grid_segments(nodes)), seconds
