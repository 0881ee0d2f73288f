"""The real photos of tests/photos, with their labels."""

import json
from functools import cache
from pathlib import Path

import pytest

import gesturetorch as gt

DIRECTORY = Path(__file__).with_name("photos")
#: Marks a target that the shipped weights miss. The test fails once better weights meet it.
KNOWN_FAILURE = pytest.mark.xfail(
    raises=AssertionError, strict=True, reason="a failure that docs/model-card.md lists"
)


@cache
def load_photos():
    """Return ``{stem: (image, record)}``. The tensors are shared: do not modify them."""
    records = map(json.loads, (DIRECTORY / "annotations.jsonl").read_text().splitlines())
    return {Path(x["file"]).stem: (gt.read_image(DIRECTORY / x["file"]), x) for x in records}
