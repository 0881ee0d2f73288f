"""The notebooks run from top to bottom. Their cells run as a script, so no kernel is needed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

# Agg's own show() draws nothing, and a plot can still fail as it is drawn.
DRAW_ON_SHOW = """
import matplotlib.pyplot

def _draw():
    matplotlib.pyplot.gcf().canvas.draw()
    matplotlib.pyplot.close("all")
    print("<figure>")

matplotlib.pyplot.show = _draw
"""


def code_cells(path):
    cells = json.loads(path.read_text("utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


def test_there_are_notebooks():
    assert {"paper1", "paper2", "training"} <= {path.stem for path in NOTEBOOKS}


@each_notebook
def test_no_output_is_stored(path):
    assert not any(cell["outputs"] or cell["execution_count"] for cell in code_cells(path))


@each_notebook
def test_runs_and_plots(path, tmp_path):
    script = tmp_path / "cells.py"
    sources = ["".join(cell["source"]) for cell in code_cells(path)]
    script.write_text("\n\n".join([DRAW_ON_SHOW, *sources]), "utf-8")
    environment = os.environ | {"MPLBACKEND": "Agg", "PYTHONUTF8": "1"}
    options = {"cwd": tmp_path, "env": environment, "encoding": "utf-8", "timeout": 900}
    done = subprocess.run([sys.executable, script], capture_output=True, **options)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("<figure>") >= 3
