"""The package's layers, and what importing and installing it does."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gesturetorch

PACKAGE = Path(gesturetorch.__file__).parent
LAYERS = "ops data detection segmentation recognition tracking evaluation nn batch web cli".split()  # noqa: SIM905


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_downward(layer):
    above = {f"gesturetorch.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :]}
    for path in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                used = {".".join(f"{node.module}.{x.name}".split(".")[:2]) for x in node.names}
                assert not used & above, path


def run_python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def test_photos_need_neither_opencv_nor_triton_and_change_no_setting():
    run_python("""
import sys
sys.modules.update(cv2=None, triton=None, torchvision=None, matplotlib=None)
import gesturetorch as gt
assert "torch" not in sys.modules
import torch
def settings():
    return torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist()
torch.set_num_threads(2)
before = settings()
gt.segment_hands(torch.zeros(3, 20, 20))
gt.grabcut(torch.zeros(3, 20, 20), (2, 2, 9, 9))
assert settings() == before and not torch.cuda.is_initialized()
assert "torch._dynamo" not in sys.modules
""")


def test_an_install_that_cannot_be_written_compiles_once_and_says_so(tmp_path):
    copy = tmp_path / "site" / "gesturetorch"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not bind root, but a file in the cache folder's place does.
    for folder in {path.parent for path in copy.rglob("*.py")}:
        (folder / "__pycache__").touch()
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    environment |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "home"))
    code = "import torch, gesturetorch as gt; gt.ops.connected_components(torch.eye(3).bool())"
    first, second = (run_python(code, cwd=copy.parent, env=environment) for _ in range(2))
    assert first.stderr.count("compiling") == 1
    assert not second.stderr
