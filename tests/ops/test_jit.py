"""Kernels run whatever state Numba's disk cache is in."""

import errno
import runpy

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

SOURCE = """
from gesturetorch.ops.jit import kernel

@kernel
def increment(value):
    return value + 1
"""


@pytest.fixture
def define_kernel(tmp_path, monkeypatch):
    """Return a function that defines the kernel anew, as each process does on import."""
    (tmp_path / "source.py").write_text(SOURCE)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    return lambda: runpy.run_path(str(tmp_path / "source.py"), run_name=__name__)["increment"]


def test_kernel_runs_without_a_writable_cache_directory(define_kernel, tmp_path):
    # Permissions do not bind root, but a file at the directory's path does.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    increment = define_kernel()
    assert increment(1) == 2
    assert increment.stats.cache_path is None


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("content", [b"", bytes(100), b"\x80\x05garbage"])
def test_damaged_cache_file_is_replaced(define_kernel, tmp_path, suffix, content):
    assert define_kernel()(1) == 2
    (cache_file,) = tmp_path.rglob(f"*.{suffix}")
    cache_file.write_bytes(content)
    for expected_hit_count in (0, 1):
        increment = define_kernel()
        assert increment(1) == 2
        assert increment.stats.cache_hits.total() == expected_hit_count


def test_kernel_runs_when_the_cache_cannot_be_written(define_kernel, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", raise_disk_full)
    assert define_kernel()(1) == 2
    assert not list(tmp_path.rglob("*.nbi"))
