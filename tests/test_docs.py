"""The manual's examples run, and its links lead somewhere."""

import doctest
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest
import torch

import gesturetorch

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        for example in examples(page):
            exec(compile(example, page.name, "exec"), names)


@each_page
def test_links_resolve(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_docstring_examples():
    attempted = 0
    for found in pkgutil.walk_packages(gesturetorch.__path__, "gesturetorch."):
        source = found.module_finder.find_spec(found.name).origin
        if ">>> " in Path(source).read_text("utf-8"):
            result = doctest.testmod(import_module(found.name), extraglobs={"torch": torch})
            assert not result.failed, found.name
            attempted += result.attempted
    assert attempted
