import csv
from pathlib import Path
from typing import NamedTuple

import pytest

from gesturetorch.cli import main
from gesturetorch.data import write_image
from gesturetorch.data.synthetic import SceneOptions, synthetic_hands


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *map(str, more)])
        return Run(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def hands():
    """Open hands on a bare wall, which the detector finds even at this size."""
    return synthetic_hands(4, ["hand_open"], (72, 96), options=SceneOptions(clutter=0))


@pytest.fixture
def photos(tmp_path, hands):
    """The names of ``hands``' photos, written without loss under ``in``."""
    names = ["a.bmp", "b.png", "sub/=c 手.TIF", "sub/d.bmp"]
    for name, image in zip(names, hands.images, strict=True):
        write_image(tmp_path / "in" / name, image)
    return names


@pytest.fixture
def read_table():
    def read(path):
        with Path(path).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return read
