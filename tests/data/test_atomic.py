import errno
import os
import time

import pytest

from gesturetorch.data.atomic import atomic_file
from gesturetorch.data.locks import lock_file, remove_abandoned_files


def test_a_failed_write_keeps_the_old_file_and_names_it(tmp_path):
    def fill_the_disk():
        with atomic_file(tmp_path / "a.csv", text=True) as file:
            file.write("new")
            raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(OSError, match=r"No space left.*a\.csv"):
        fill_the_disk()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_longest_name_can_be_written(tmp_path):
    with atomic_file(tmp_path / ("a" * 251 + ".png")) as file:
        file.write(b"x")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"x"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with atomic_file(tmp_path / "pipe") as file:
        file.write(b"rows")
    assert os.read(reader, 10) == b"rows"
    os.close(reader)


def test_only_abandoned_partial_files_are_removed(tmp_path):
    writers = [atomic_file(tmp_path / name) for name in ("sub/a.png", "a.csv", "b.csv")]
    for writer in writers[:2]:
        writer.__enter__().close()
    with lock_file(tmp_path / "b.csv"), writers[2]:
        remove_abandoned_files(tmp_path, cutoff_time=time.time() - 60)
        assert len(list(tmp_path.rglob("*.partial"))) == 3
        with lock_file(tmp_path / "a.csv"):
            assert len(list(tmp_path.rglob("*.partial"))) == 2
        remove_abandoned_files(tmp_path, cutoff_time=time.time() + 60)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["b.csv", "sub"]
