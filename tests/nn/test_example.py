import re
import runpy
import sys
from pathlib import Path

import torch

from gesturetorch.data import write_image
from gesturetorch.data.synthetic import synthetic_hands


def run_example(monkeypatch, capsys, *arguments):
    path = Path(__file__).parents[2] / "examples" / "train_on_masks.py"
    monkeypatch.setattr(sys, "argv", [path.name, *arguments])
    with torch.random.fork_rng():
        runpy.run_path(str(path), run_name="__main__")
    output = capsys.readouterr().out
    return [[float(x) for x in re.findall(rf"{word} (\S+)", output)] for word in ("loss", "IoU")]


def test_the_loss_falls_and_the_network_finds_new_hands(monkeypatch, capsys):
    losses, (_, network, refined) = run_example(monkeypatch, capsys, "--epochs", "4")
    assert losses[-1] < losses[0] / 2
    assert refined > network > 0.65


def test_it_trains_on_a_folder_of_mixed_sizes(monkeypatch, capsys, tmp_path):
    for seed, size in enumerate([(90, 120), (200, 150)]):
        write_image(tmp_path / f"{seed}.png", synthetic_hands(1, size=size, seed=seed).images[0])
    losses, _ = run_example(monkeypatch, capsys, str(tmp_path))
    assert losses[-1] < losses[0]
