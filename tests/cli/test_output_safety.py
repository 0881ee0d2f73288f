"""Every output option of every command, pointed at a file that must not be lost."""

import io
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
import typer

import gesturetorch as gt
from gesturetorch import data
from gesturetorch.batch.predicting import PredictJob
from gesturetorch.cli import app, main
from gesturetorch.data.atomic import atomic_file
from gesturetorch.data.locks import lock_directory, lock_file
from gesturetorch.data.video import VideoWriter
from gesturetorch.tracking import PostureReader, Reading
from tests.videos import write_video

SEGMENT = "segment in --workers 1"
RECORD = "record _none --out takes --camera clip.mp4 --takes 1 --seconds 0.1 --countdown 0"
COMPARE = "compare set --out out --methods default --dots 0 --workers 1"

# A command line, one file that it writes, and one file that it reads.
FILE_OUTPUTS = [
    ("detect in --out t.csv", "t.csv", "in/0/a.png"),
    ("detect in --coco t.json", "t.json", "in/0/a.png"),
    (f"{SEGMENT} --out out --report t.csv", "t.csv", "in/0/a.png"),
    (f"{SEGMENT} --out out --coco t.json", "t.json", "in/0/a.png"),
    ("predict model in --out t.csv", "t.csv", "model"),
    ("predict model in --out t.csv", "t.csv", "in/0/a.png"),
    ("train in --preset paper --out new", "new", "in/0/a.png"),
    ("track clip.mp4 --out t.csv", "t.csv", "clip.mp4"),
    ("track clip.mp4 --render r.mp4", "r.mp4", "clip.mp4"),
    ("evaluate model in --out out", "out/results.csv", "model"),
    ("evaluate model in --out out", "out/confusion.png", "in/0/a.png"),
    ("evaluate set/masks set/masks --out out", "out/worst.png", "set/masks/a.png"),
    (COMPARE, "out/table.csv", "set/images/a.png"),
    (COMPARE, "out/curves.csv", "set/masks/a.png"),
    (COMPARE, "out/comparison.png", "set/scribbles/a.png"),
]
# Their directory is locked, and each file is checked separately.
PER_IMAGE_OUTPUTS = [
    ("detect in --yolo out", "out/0/a.txt", "in/1/c.png"),
    (f"{SEGMENT} --out out", "out/0/a.png", "in/1/c.png"),
    (f"{SEGMENT} --out masks --overlays out", "out/0/a.png", "in/1/c.png"),
    (f"{SEGMENT} --out masks --cutouts out", "out/0/a.png", "in/1/c.png"),
    (COMPARE, "out/trials/default/a.png.json", "set/images/a.png"),
]
DEMO_OUTPUTS = [
    ("demo --out out", f"out/{name}", None)
    for name in ("synthetic.safetensors", "contact-sheet.png", "clip-sheet.png")
]
ONE_OUTPUT_PER_LINE = {line: output for line, output, _ in FILE_OUTPUTS + PER_IMAGE_OUTPUTS}
FOREIGN_CONTENT = b"file,label\na.jpg,fist\n"


@pytest.fixture(scope="module")
def template(tmp_path_factory, hands):
    root = tmp_path_factory.mktemp("template")
    for name, image in zip(("0/a", "0/b", "1/c", "1/d"), hands.images, strict=True):
        data.write_image(root / f"in/{name}.png", image)
    data.write_image(root / "set/images/a.png", hands.images[0])
    data.write_mask(root / "set/masks/a.png", hands.masks[0])
    data.write_seeds(root / "set/scribbles/a.png", 2 - hands.masks[0].byte())
    write_video(root / "clip.mp4", hands.images.repeat(3, 1, 1, 1))
    model = gt.GestureRecognizer(preset="paper").fit(hands.images, ["0", "0", "1", "1"])
    model.save(root / "model")
    return root


@pytest.fixture(autouse=True)
def _copy_template(cli, template):
    thread_count = torch.get_num_threads()
    shutil.copytree(template, ".", dirs_exist_ok=True)
    yield
    torch.set_num_threads(thread_count)  # compare changes it.


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def create_parent(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


def test_every_command_has_overwrite_and_is_covered():
    commands = typer.main.get_command(app).commands
    lines = [RECORD, *(line for line, *_ in FILE_OUTPUTS + DEMO_OUTPUTS)]
    covered = {line.split()[0] for line in lines}
    assert covered == commands.keys() - {"annotate"}
    assert all("overwrite" in [p.name for p in commands[name].params] for name in covered)


@pytest.mark.parametrize(("line", "output", "input_name"), FILE_OUTPUTS + PER_IMAGE_OUTPUTS)
def test_input_is_never_replaced(cli, line, output, input_name):
    create_parent(output).symlink_to(Path(input_name).absolute())
    before = read_all_files()
    for flags in [], ["--overwrite"]:
        run = cli(line, *flags)
        assert (run.status in (1, 2), output in run.err) == (True, True), run.err
        assert before.items() <= read_all_files().items()
    assert "is an input too" in run.err


@pytest.mark.parametrize(("line", "output", "_"), FILE_OUTPUTS + DEMO_OUTPUTS)
def test_foreign_file_is_refused_before_any_work(cli, line, output, _):
    create_parent(output).write_bytes(FOREIGN_CONTENT)
    before = read_all_files()
    run = cli(line)
    assert (run.status, f"{output} exists" in run.err) == (2, True), run.err
    assert read_all_files() == before


@pytest.mark.parametrize(("line", "output"), ONE_OUTPUT_PER_LINE.items())
def test_foreign_file_needs_overwrite_and_rerun_does_not(cli, line, output):
    create_parent(output).write_bytes(FOREIGN_CONTENT)
    assert "--overwrite" in cli(line).err
    assert Path(output).read_bytes() == FOREIGN_CONTENT
    assert cli(line, "--overwrite").status == 0
    assert Path(output).read_bytes() != FOREIGN_CONTENT
    assert cli(line).status == 0


@pytest.mark.parametrize(("line", "output", "_"), FILE_OUTPUTS + PER_IMAGE_OUTPUTS + DEMO_OUTPUTS)
def test_output_of_running_job_is_refused(cli, line, output, _):
    path = create_parent(output)
    is_per_image = (line, output, _) in PER_IMAGE_OUTPUTS
    with ExitStack() as running_job:
        running_job.enter_context(lock_directory(Path("out")) if is_per_image else lock_file(path))
        running_job.enter_context(atomic_file(path)).write(b"first")
        run = cli(line, "--overwrite")
    locked = "out" if is_per_image else output
    assert (run.status, f"{locked} is being written" in run.err) == (2, True), run.err
    assert path.read_bytes() == b"first"


def test_second_predict_is_refused_and_first_finishes(cli, monkeypatch, read_table):
    line, load, second_runs = "predict model in/0/a.png --out t.csv", PredictJob.load, []

    def load_during_second_run(job, task):
        second_runs.append(cli(line))
        return load(job, task)

    monkeypatch.setattr(PredictJob, "load", load_during_second_run)
    assert cli(line).status == 0
    assert [(run.status, "t.csv is being written" in run.err) for run in second_runs] == [(2, True)]
    assert [row["file"] for row in read_table("t.csv")] == ["a.png"]


@pytest.mark.parametrize(
    "line", ["train in --out in/1/take.mp4", "train clips --out clips/1/take.mp4"]
)
def test_train_never_replaces_a_clip(cli, line):
    shutil.copy("clip.mp4", create_parent(line.split()[-1]))
    before = read_all_files()
    assert cli(line).status == cli(line, "--overwrite").status == 2
    assert read_all_files() == before


def test_overwrite_protects_inputs_listed_on_stdin(cli, monkeypatch):
    shutil.copy("in/0/a.png", "in/b.png")
    before = read_all_files()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"b.png\n0/b.png\n")))
    run = cli("segment in --files - --out in/0 --overwrite")
    assert (run.status, "in/0/b.png is an input too" in run.err) == (1, True)
    assert before.items() < read_all_files().items()


def test_other_kinds_and_edited_outputs_are_foreign(cli):
    assert cli("predict model in --out t.csv").status == 0
    assert cli(f"{SEGMENT} --out out --report t.csv").status == 2
    assert cli(f"{SEGMENT} --out out --report model").status == 2
    assert cli("track clip.mp4 --render", shutil.copy("clip.mp4", "other.mp4")).status == 2
    edited = Path("t.csv").read_text().replace("0/a.png,", "0/a.png,corrected ")
    Path("t.csv").write_text(edited)
    assert cli("predict model in --out t.csv").status == 2
    assert Path("t.csv").read_text() == edited


@pytest.mark.parametrize("content", ["", "file,label,score,x0,y0,x1,y1\nold.jpg,,,,,,\n"])
def test_empty_file_and_table_without_receipt_are_replaced(cli, content, read_table):
    Path("t.csv").write_text(content)
    assert cli("predict model in --out t.csv").status == 0
    assert len(read_table("t.csv")) == 4


def test_mode_and_symlink_are_kept(cli, read_table):
    target = create_parent("tables/t.csv")
    target.touch(0o600)
    Path("link.csv").symlink_to(target)
    assert cli("predict model in --out link.csv").status == 0
    assert cli("predict model in/0 --out tables/t.csv").status == 0
    assert (Path("link.csv").is_symlink(), stat.S_IMODE(target.stat().st_mode)) == (True, 0o600)
    assert len(read_table("link.csv")) == 2


def test_failed_segment_keeps_earlier_report_and_coco(cli, read_table):
    outputs = "--out out --report r.csv --coco c.json"
    assert cli(f"segment clip.mp4 {outputs}").status == 1
    assert [row["status"] for row in read_table("r.csv")] == ["failed"]
    assert cli(f"{SEGMENT} {outputs}").status == 0
    before = read_all_files()
    assert cli(f"segment clip.mp4 {outputs}").status == 1
    assert read_all_files() == before
    assert len(json.loads(Path("c.json").read_text())["images"]) == 4


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".avi"])
def test_truncated_render_keeps_earlier_outputs(cli, suffix):
    resource = pytest.importorskip("resource")
    line = f"track clip.mp4 --out t.csv --render r{suffix}"
    assert cli(line).status == 0
    before, table_inode = read_all_files(), Path("t.csv").stat().st_ino
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path(f"r{suffix}").stat().st_size // 2, limits[1]))
    try:
        run = cli(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (run.status, f"r{suffix}: " in run.err) == (1, True), run.err
    assert (read_all_files(), Path("t.csv").stat().st_ino) == (before, table_inode)


def test_concurrent_records_keep_both_takes(cli, monkeypatch):
    write = VideoWriter.write

    def write_during_second_run(writer, *arguments):
        write(writer, *arguments)
        monkeypatch.setattr(VideoWriter, "write", write)
        assert cli(RECORD).status == 0

    monkeypatch.setattr(VideoWriter, "write", write_during_second_run)
    assert cli(RECORD).status == 0
    assert sorted(path.name for path in Path("takes/_none").iterdir()) == [
        "take-001.mp4",
        "take-002.mp4",
    ]


def test_record_overwrite_replaces_takes_but_not_its_input(cli):
    source = Path(shutil.copy("clip.mp4", create_parent("takes/_none/take-001.mp4")))
    Path("takes/_none/take-002.mp4").write_bytes(b"earlier")
    assert cli(RECORD, "--camera", source, "--overwrite").status == 0
    assert source.read_bytes() == Path("clip.mp4").read_bytes()
    assert Path("takes/_none/take-002.mp4").read_bytes() != b"earlier"


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_record_removes_files_of_killed_run(cli):
    program = """
import os, signal, sys
from gesturetorch.cli import main
from gesturetorch.data.video import VideoWriter
VideoWriter._finish = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""
    create_parent("takes/_none/take-001.mp4").write_bytes(b"earlier")
    assert (
        subprocess.run([sys.executable, "-c", program, *RECORD.split()]).returncode
        == -signal.SIGKILL
    )
    Path("takes/_none/take-001.mp4").unlink()  # The next run then records another take number.
    assert len(list(Path("takes/_none").glob(".*.mp4"))) == 1
    assert cli(RECORD).status == 0
    assert [path.name for path in Path("takes/_none").iterdir()] == ["take-001.mp4"]


@pytest.mark.parametrize("options", [[], ["--out", "-"]])
def test_track_prints_utf8_in_any_locale(monkeypatch, options):
    reading = Reading(0, (1, 2, 30, 40), "steady", "拳", 0.9)
    monkeypatch.setattr(PostureReader, "update", lambda *_: [reading])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    with pytest.raises(SystemExit, match="0"):
        main(["track", "clip.mp4", *options])
    assert sys.stdout.buffer.getvalue().decode().count("拳") == 12
    assert not Path("-").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs arbitrary bytes in file names")
def test_prediction_table_with_unusual_names_reads_back(cli, read_table):
    for name in os.fsdecode(b"caf\xe9.png"), " a.png", "a.png", "back\\slash.png":
        shutil.copy("in/0/a.png", create_parent(f"odd/{name}"))
    assert cli("predict model odd --out t.csv").status == 0
    run = cli("predict model odd --files t.csv --boxes t.csv --out again.csv")
    assert (run.status, "warning" in run.err) == (0, False), run.err
    names = [" a.png", "a.png", "back\\slash.png", "caf\\udce9.png"]
    assert [row["file"] for row in read_table("again.csv")] == names
