"""The parts of ``fit`` that have an answer of their own: examples, weights, shapes, the solver."""

from collections import Counter

import pytest
import torch
from sklearn.feature_selection import f_classif

from gesturetorch.recognition.describer_training import relevance
from gesturetorch.recognition.detector_training import hand_shapes
from gesturetorch.recognition.examples import Examples
from gesturetorch.recognition.lbfgs import minimise
from gesturetorch.recognition.windows import around


class Shades:
    """Photos of two shapes. Each has its number as its colour and as its box's width."""

    def __init__(self):
        self.reads = Counter()

    def __len__(self):
        return 24

    def __getitem__(self, index):
        self.reads[index] += 1
        image = torch.full((3, 100, 100 if index % 3 else 200), index, dtype=torch.uint8)
        return image, index % 2, (0, 0, index + 1, 9)


@pytest.mark.parametrize(
    ("room", "read_again"), [(1 << 30, [0]), (600_000, range(9, 23)), (0, [24])]
)
def test_kept_and_streamed_photos_are_the_same(device, monkeypatch, room, read_again):
    monkeypatch.setattr("gesturetorch.recognition.examples._KEPT_BYTES", room)
    dataset = Shades()
    examples = Examples(dataset, device, lambda stacks: stacks, None)

    def identify(photos, indices):
        assert len(examples.folds[indices].unique()) == 1
        colours = photos.crops(around(photos.frames[:, None]), 8).mean((1, 2, 3, 4)) * 255
        return [colours, photos.boxes[:, 2] * photos.units[:, 0] - 1, indices]

    shuffled = torch.randperm(24, generator=torch.Generator().manual_seed(0))
    for indices in (shuffled[:7], shuffled[4:15], shuffled, torch.arange(24)):
        dataset.reads.clear()
        for found in examples.map("", indices, identify):
            assert found.float().round().tolist() == indices.tolist()
    assert dataset.reads.total() in read_again


def test_relevance_ranks_features_as_an_analysis_of_variance_does():
    targets = torch.arange(90) % 3 * 2
    rows = torch.randn(90, 30, generator=torch.Generator().manual_seed(0))
    rows += targets[:, None] * torch.linspace(0, 1, 30)
    rows = 5 + rows / rows.std(0)
    expected = f_classif(rows.double().numpy(), targets.numpy())[0].argsort()
    assert relevance(rows[:, None], targets).argsort().tolist() == expected.tolist()


def test_few_photos_give_even_weights_and_no_feature_is_dropped():
    rows = torch.randn(400, 2, 50, generator=torch.Generator().manual_seed(0))
    targets = torch.arange(400) % 4
    rows[..., 0], rows[..., 1] = 1, targets[:, None]
    many, few = relevance(rows, targets), relevance(rows[:36], targets[:36])
    assert many.argmax() == 1
    assert 10 < many.max() / many.min() < 40
    assert few.max() == few.min()
    assert relevance(rows[:0], targets[:0]).tolist() == [1] * 50


def test_the_solver_finds_a_minimum_and_evaluates_no_position_twice():
    generator = torch.Generator().manual_seed(0)
    matrix, goal = torch.randn(60, 20, generator=generator), torch.randn(60, generator=generator)
    matrix, goal, visited = matrix.double() / 8, goal.double(), []

    def evaluate(position):
        visited.append(tuple(position.tolist()))
        misses = matrix @ position - goal
        return misses.square().sum() / 2, matrix.T @ misses

    found = minimise(evaluate, torch.zeros(20, dtype=torch.float64), 1.0, 1e-9)
    expected = torch.linalg.lstsq(matrix, goal).solution
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
    assert len(set(visited)) == len(visited) < 40


def test_a_photo_without_a_box_takes_the_shape_of_its_gesture():
    aspects, targets = torch.tensor([-1, 0, -0.5, 0, 0.25, 0]), torch.tensor([0, 0, 0, 1, 1, 2])
    assert hand_shapes(aspects, targets, aspects != 0).tolist() == [-1, -0.75, -0.5, 0.25, 0.25, 0]
