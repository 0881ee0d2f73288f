from pathlib import Path

import pytest

from gesturetorch.batch.inputs import Inputs, make_tasks
from gesturetorch.batch.journal import Journal
from gesturetorch.data.folders import png_name


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "one/a.jpg", "one/a.png", "one/sub/b c.jpg", "two/a.jpg":
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def listed(*paths, listing=None, boxes=None, output_name=png_name):
    tasks = make_tasks(Inputs([Path(path) for path in paths], listing), boxes, output_name)
    return [getattr(t, "error", None) or ((t.name, t.box) if boxes else t.name) for t in tasks]


def test_two_files_never_share_an_output_and_one_file_is_done_once():
    assert listed("one", "two", "two/../one/a.jpg", "gone.jpg") == [
        "a.jpg",
        "one/a.png would share the output a.png with one/a.jpg",
        "sub/b c.jpg",
        "two/a.jpg would share the output a.png with one/a.jpg",
        "gone.jpg: No such file or directory",
    ]


def test_rows_for_two_files_of_one_name_can_be_told_apart():
    assert listed("one/a.jpg", "two", output_name=None) == ["a.jpg", "two/a.jpg"]


def test_an_empty_folder_is_a_failure():
    Path("empty").mkdir()
    assert listed("empty") == ["empty holds no photos"]


def test_a_list_as_find_windows_or_a_spreadsheet_writes_it(tmp_path):
    for line in "sub/b c.jpg", "./one/sub/b c.jpg", '"sub\\b c.jpg" ', tmp_path / "one/sub/b c.jpg":
        Path("list.txt").write_bytes(f"\ufeff{line}\r\n\r\n".encode())
        assert listed("one", listing=Path("list.txt")) == ["sub/b c.jpg"]
    assert listed(listing=Path("list.txt")) == ["one/sub/b c.jpg"]
    assert Inputs([], Path("list.txt")).count() == 1


def test_a_list_in_another_encoding_is_explained():
    Path("list.txt").write_text("one/a.jpg\n", encoding="utf-16")
    with pytest.raises(ValueError, match=r"list\.txt must be UTF-8"):
        listed(listing=Path("list.txt"))


def test_a_listed_name_never_leads_out_of_the_output_folder(tmp_path):
    Path("list.txt").write_text("../two/a.jpg")
    (name,) = listed("one", listing=Path("list.txt"))
    assert Path(tmp_path.anchor, name) == tmp_path / "two/a.jpg"
    assert not Path(name).is_absolute()


def test_a_lone_file_finds_its_row_and_stray_rows_are_reported(caplog):
    Path("b.csv").write_text("file,x0,y0,x1,y1\nsub\\b c.jpg,1,2,3,4\ntypo.jpg,1,2,3,4\n")
    assert listed("one/sub/b c.jpg", boxes=Path("b.csv")) == [("b c.jpg", (1, 2, 3, 4))]
    assert caplog.messages == ["rows of b.csv that match no file: typo.jpg"]


def test_a_journal_keeps_its_entries():
    journal = Journal(Path("journal"))
    journal.put("\udcff", [1, "a"])
    journal.close()
    journal = Journal(Path("journal"))
    assert (journal.get("\udcff"), journal.get("other")) == ([1, "a"], None)
    journal.close()


@pytest.mark.parametrize(
    ("paths", "first"), [(("one/a.jpg", "two/a.jpg"), "one/a.jpg"), (("one/a.jpg", "two"), "a.jpg")]
)
def test_two_files_of_one_name_keep_rows_of_their_own(paths, first):
    Path("b.csv").write_text(f"file,x0,y0,x1,y1\n{first},1,2,3,4\ntwo/a.jpg,5,6,7,8\n")
    found = listed(*paths, boxes=Path("b.csv"), output_name=None)
    assert found == [("a.jpg", (1, 2, 3, 4)), ("two/a.jpg", (5, 6, 7, 8))]


def test_two_files_never_share_a_row():
    Path("b.csv").write_text("file,x0,y0,x1,y1\na.jpg,1,2,3,4\n")
    assert "share the box" in listed("one/a.jpg", "two", boxes=Path("b.csv"), output_name=None)[1]


def test_a_lone_file_finds_its_own_seeds_and_stray_seeds_are_reported(caplog):
    def seeds():
        (task,) = make_tasks(Inputs([Path("one/sub/b c.jpg")], seeds=Path("s")), None, png_name)
        return task.seeds

    Path("s/sub").mkdir(parents=True)
    assert (seeds(), caplog.messages) == (None, ["s holds no seeds"])
    for name in "s/b c.png", "s/sub/b c.png", "s/sub/b c.bmp":
        Path(name).touch()
    assert seeds() == Path("s/sub/b c.png")
    assert caplog.messages[1].endswith(f": {Path('s/b c.png')}, {Path('s/sub/b c.bmp')}")
