"""Trying every training file first, so that a bad one cannot end a long fit."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

from gesturetorch.batch.job import batches
from gesturetorch.batch.tasks import Outcome, failure
from gesturetorch.data.labelled import Example
from gesturetorch.data.photos import read_photo

# A JPEG is decoded at an eighth of its size, which still reads all of its data.
_SIDE = 32
_FILES_AT_A_TIME = 256


def screen(examples: Sequence[Example]) -> Iterator[Outcome]:
    """For each example, whether its file can be read and its box fits."""
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for batch in batches(examples, _FILES_AT_A_TIME):
            yield from pool.map(_try, batch)


def _try(example: Example) -> Outcome:
    try:
        read_photo(example.path, _SIDE, example.box)
    except (OSError, ValueError) as error:
        return failure(example.name, error)
    return Outcome(example.name, "done")
