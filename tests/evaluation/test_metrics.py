import math

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.distance import cdist

from gesturetorch.evaluation import boundary_accuracy, boundary_distance, region_accuracy

# WeightedFmeasure of pysodmetrics 1.6.2, on pair(0) to pair(5).
PYSODMETRICS = [0.85250127, 0.81926844, 0.78049592, 0.73994091, 0.68818694, 0.59432364]


def pair(index):
    """A true mask of rings and stripes, and a displaced, speckled guess at it."""
    y, x = torch.meshgrid(torch.arange(47), torch.arange(61), indexing="ij")
    radii = (x - 9 * index) ** 2 + (y - 20) ** 2
    truth = (radii < 400) & (radii > 15 * index) | ((x + 2 * y) % 53 < index)
    return truth.roll((index, -2), (0, 1)) ^ ((x * y + x) % 29 < index), truth


def pairs(device):
    return (torch.stack(side).to(device) for side in zip(*map(pair, range(6)), strict=True))


def test_region_accuracy_agrees_with_pysodmetrics(device):
    assert region_accuracy(*pairs(device)).tolist() == pytest.approx(PYSODMETRICS, abs=1e-6)


def test_boundary_distance_agrees_with_all_pairs_of_outline_pixels(device):
    def outline(mask):
        return np.argwhere(mask.numpy() & ~ndimage.binary_erosion(mask.numpy(), border_value=1))

    tables = [cdist(*map(outline, pair(index))) for index in range(6)]
    expected = [np.concatenate([table.min(0), table.min(1)]).mean() for table in tables]
    assert boundary_distance(*pairs(device)).tolist() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("metric", [region_accuracy, boundary_distance])
def test_unscored_pixels_change_nothing(metric):
    masks, truth = pairs("cpu")
    scored = ~(truth ^ truth.roll(2, -1))
    score = metric(masks, truth, scored)
    assert torch.equal(score, metric(masks ^ ~scored, truth ^ ~scored, scored))
    assert not torch.equal(score, metric(masks, truth))
    assert torch.equal(metric(truth ^ ~scored, truth, scored), metric(truth, truth))


def test_perfect_empty_and_full_masks():
    truth = pair(2)[1]
    empty, diagonal = torch.zeros_like(truth), math.hypot(*truth.shape)
    masks = torch.stack([truth, empty, empty, truth, ~empty])
    truths = torch.stack([truth, empty, truth, empty, empty])
    assert boundary_distance(masks, truths).tolist() == pytest.approx([0, 0, *[diagonal] * 3])
    assert region_accuracy(masks, truths).tolist() == pytest.approx([1, 1, 0, 0, 0], abs=0.12)
    assert region_accuracy(masks, truths)[[0, 1, 3, 4]].tolist() == [1, 1, 0, 0]


def test_boundary_accuracy_averages_before_it_inverts():
    distances = torch.tensor([[0.0, 4.0], [0.0, 0.0]])
    assert boundary_accuracy(distances).tolist() == pytest.approx([0.5, 100])


def test_masks_of_another_size_or_type_are_refused():
    mask, truth = pair(1)
    with pytest.raises(ValueError, match=r"masks must have the shape \(47, 61\)"):
        region_accuracy(mask.T, truth)
    with pytest.raises(TypeError, match="truth must be bool"):
        boundary_distance(mask, truth.byte())
