import itertools
import math
from functools import partial

import pytest
import torch

from gesturetorch import nn, ops
from gesturetorch.ops.grid import FORWARD, link_ends
from gesturetorch.segmentation.colours import colour_preference
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.rounds import Grid, both_sides, run_rounds
from tests.nn.calls import photos, rough_logits
from tests.rasters import noise


def naive_energy(image, mask, costs, smoothness):
    """Eq. 21–25, pixel by pixel."""
    pixels = list(itertools.product(*map(range, mask.shape)))
    pairs = [(p, q) for p, q in itertools.combinations(pixels, 2) if math.dist(p, q) < 1.5]
    steps = [math.dist(image[:, *p].tolist(), image[:, *q].tolist()) ** 2 for p, q in pairs]
    beta = len(steps) / (2 * sum(steps))
    return sum(float(costs[0 if mask[p] else 1][p]) for p in pixels) + sum(
        smoothness * math.exp(-beta * step) / math.dist(p, q)
        for (p, q), step in zip(pairs, steps, strict=True)
        if mask[p] != mask[q]
    )


@pytest.mark.parametrize("size", [(5, 6), (1, 7), (7, 1)])
def test_a_hard_mask_has_the_papers_energy(device, size):
    images, masks, costs = noise(2, 3, *size), noise(2, *size, seed=1) > 127, noise(2, 2, *size) / 9
    expected = [naive_energy(*each, 50) for each in zip(images, masks, costs, strict=True)]
    result = nn.gibbs_energy(images.to(device), masks.to(device), costs.to(device))
    assert result.tolist() == pytest.approx(expected, rel=1e-5)


def test_the_energy_is_that_of_grabcuts_own_cut():
    images, masks, _ = photos()
    start = masks.roll(3, -1)
    options = CutOptions(side=None, rounds=1, iterations=4, smoothness=50, contrast=1, shading=0)
    grid = Grid.of(images, images.float(), options)
    sketch = run_rounds(grid, both_sides(start), torch.zeros(2, 64, 80), None, options)
    preference = colour_preference(grid.palette, sketch.models, options.colour_limit)
    capacity = torch.where(sketch.mask, -preference, preference).relu().sum((1, 2))
    for direction, step in enumerate(FORWARD):
        parted = torch.ne(*link_ends(sketch.mask, *step))
        capacity += (parted * link_ends(grid.edges[:, direction], *step)[0]).sum((1, 2)) / 256

    costs = nn.colour_costs(images, start)
    torch.testing.assert_close(costs[:, 1] - costs[:, 0], preference)
    # A cut leaves out what a pixel pays on either side, and rounds its links down to 1/256.
    energies = nn.gibbs_energy(images, sketch.mask, costs) - costs.amin(1).sum((1, 2))
    assert capacity.min() > 100
    torch.testing.assert_close(energies, capacity, rtol=0, atol=3)


def test_descent_on_a_soft_mask_reaches_the_cut_and_never_passes_it():
    images, costs = noise(2, 3, 8, 8), noise(2, 2, 8, 8, seed=1) / 32
    grid = Grid.of(images, images.float(), CutOptions(smoothness=1, contrast=1, shading=0))
    cut = ops.min_cut(costs[:, 1] - costs[:, 0], grid.edges / 256)
    least = nn.gibbs_energy(images, cut, costs, 1)
    masks = torch.full((2, 8, 8), 0.5, requires_grad=True)
    for step in range(200):
        energies = nn.gibbs_energy(images, masks, costs, 1)
        assert (energies >= least - 0.05).all()
        gradient = torch.autograd.grad(energies.sum(), masks)[0]
        masks.data.sub_(gradient * 0.1 * 0.98**step).clamp_(0, 1)
    assert 0.1 < cut.float().mean() < 0.9
    assert ((masks > 0.5) == cut).float().mean() > 0.97


def test_the_true_mask_costs_less_than_a_shifted_an_empty_or_a_full_one():
    images, masks, _ = photos()
    energy = partial(nn.gibbs_energy, images, costs=nn.colour_costs(images, masks))
    for other in (masks.roll(3, -1), masks & False, masks | True):
        assert (energy(masks) < energy(other)).all()


@pytest.mark.parametrize("logit", [-1e4, 1e4])
def test_an_empty_side_has_a_bounded_gradient(logit):
    masks = torch.full((2, 64, 80), logit).sigmoid().requires_grad_()
    nn.gibbs_energy(photos()[0], masks).sum().backward()
    assert masks.grad.abs().max() == pytest.approx(10, abs=1e-3)


def test_the_loss_is_the_mean_energy_also_in_half_precision():
    images, masks, _ = photos()
    logits = rough_logits(masks)
    expected = nn.gibbs_energy(images, logits.sigmoid(), smoothness=5).mean() / (64 * 80)
    torch.testing.assert_close(nn.GibbsLoss(5)(images, logits.half()), expected)


def test_an_overflowed_logit_gives_nan_and_no_error():
    images, masks, _ = photos()
    logits = rough_logits(masks)
    logits[0, 0, 0] = math.nan
    assert nn.GibbsLoss()(images, logits).isnan()


@pytest.mark.parametrize("shape", [(0, 4, 4), (2, 0, 4), (2, 4, 0), (1, 1, 1)])
def test_small_or_empty_input_gets_a_result(shape):
    logits = torch.zeros(shape, requires_grad=True)
    loss = nn.GibbsLoss()(torch.zeros(shape[0], 3, *shape[1:]), logits)
    loss.backward()
    assert loss.isfinite()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.full((1, 4, 4), 2.0),), "sigmoid"),
        ((torch.ones(1, 4, 4, dtype=torch.uint8),), "bool or probabilities"),
        ((torch.ones(1, 2, 2),), "do not fit"),
        ((torch.ones(1, 4, 4), torch.ones(1, 2, 1, 1)), "do not fit"),
        ((torch.ones(1, 4, 4), None, -1), "smoothness"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nn.gibbs_energy(torch.zeros(1, 3, 4, 4), *arguments)
