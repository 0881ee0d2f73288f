import pytest
import torch

from gesturetorch.ops import stacks
from gesturetorch.ops.stacks import ImageBatch


def numbered(sizes):
    return [torch.full((3, *size), i, dtype=torch.uint8) for i, size in enumerate(sizes)]


def first_channel(chunk):
    return [stack.images[:, 0] for stack in chunk]


def test_mixed_sizes_are_stacked_and_come_back_in_order():
    images = numbered([(4, 6), (6, 4), (4, 6), (2, 2), (6, 4)])
    seen = []

    def work(chunk):
        seen.append([len(stack) for stack in chunk])
        return first_channel(chunk)

    results = ImageBatch(images).masks(work, bytes_per_pixel=1)
    assert seen == [[1, 2, 2]]
    assert all(torch.equal(got, image[0]) for got, image in zip(results, images, strict=True))
    rows = ImageBatch(images).rows(lambda chunk: [s.images[:, 0, 0, 0] for s in chunk], 1)
    assert rows.tolist() == [0, 1, 2, 3, 4]


def test_chunks_fit_the_budget_and_halve_when_memory_runs_out(monkeypatch):
    monkeypatch.setattr(stacks, "memory_budget", lambda device: 8 * 200 * 200)
    images, tried = torch.stack(numbered([(200, 200)] * 9)), []

    def work(chunk):
        tried.append(len(chunk[0]))
        if tried[-1] > 2:
            raise torch.OutOfMemoryError
        return first_channel(chunk)

    assert torch.equal(ImageBatch(images).masks(work, bytes_per_pixel=1), images[:, 0])
    assert tried == [8, 4, 2, 2, 2, 2, 1]


def test_one_image_that_does_not_fit_is_an_error():
    def work(chunk):
        raise torch.OutOfMemoryError

    with pytest.raises(torch.OutOfMemoryError):
        ImageBatch(numbered([(4, 4)] * 2)).masks(work, bytes_per_pixel=1)
