import numpy as np
import pytest
import torch
from scipy import ndimage

from gesturetorch.evaluation import next_dot


def test_the_dot_is_8_across_in_the_middle_of_the_largest_error(device):
    truth = torch.zeros(60, 80, dtype=torch.bool, device=device)
    truth[10:31, 10:31] = True
    mask = torch.zeros_like(truth)
    mask[10:30, 31:51] = True  # Smaller, and touching the missed square.
    dot = next_dot(mask, truth)
    rows, columns = dot.nonzero().T
    assert dot.unique().tolist() == [0, 1]
    assert [rows.min(), rows.max(), columns.min(), columns.max()] == [16, 23, 16, 23]
    assert next_dot(mask | truth, truth).unique().tolist() == [0, 2]


def test_no_dot_where_only_unscored_pixels_are_wrong():
    truth = torch.eye(9, dtype=torch.bool)
    assert next_dot(truth, truth) is None
    assert next_dot(torch.zeros_like(truth), truth, ~truth) is None


def test_the_image_edge_bounds_an_error():
    truth = torch.ones(21, 21, dtype=torch.bool)
    assert next_dot(~truth, truth)[6:14, 6:14].count_nonzero() == 52


@pytest.mark.parametrize("seed", range(8))
def test_the_dot_is_true_and_covers_the_deepest_error(seed):
    noise = np.random.default_rng(seed).normal(size=(3, 40, 50))
    mask, truth, scored = ndimage.gaussian_filter(noise, (0, 3, 3)) > [[[0]], [[0]], [[-0.1]]]
    areas = []
    for errors in (truth & ~mask & scored, mask & ~truth & scored):
        labels, count = ndimage.label(errors, np.ones((3, 3)))
        areas += [labels == label for label in range(1, count + 1)]
    depth = ndimage.distance_transform_edt(np.pad(max(areas, key=np.sum), 1))[1:-1, 1:-1]
    dot = next_dot(*map(torch.from_numpy, (mask, truth, scored))).numpy()
    assert depth[dot > 0].max() == depth.max()
    assert scored[dot > 0].all()
    assert truth[dot == 1].all()
    assert not truth[dot == 2].any()
