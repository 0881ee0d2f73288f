import subprocess
import sys
import time
from pathlib import Path

import gesturetorch as gt
from gesturetorch.data import read_mask, write_image
from gesturetorch.evaluation import iou


def test_after_a_kill_the_same_command_finishes_the_job(cli, hands, read_table):
    count = 60
    for index in range(count):
        write_image(f"in/{index}.png", hands.images[index % 4])
    line = "segment in --out out --report out/r.csv --batch-size 2 --workers 1"
    finished = {}
    for target in 1, 20:
        with subprocess.Popen([sys.executable, "-m", "gesturetorch", *line.split()]) as process:
            while process.poll() is None and len(list(Path().glob("out/*.png"))) < target:
                time.sleep(0.002)
            process.kill()
        finished = {path: path.stat().st_mtime_ns for path in Path().glob("out/*.png")} | finished
    assert 20 <= len(finished) < count
    assert not Path("out/r.csv").exists()

    assert f"{len(finished)} already done" in cli(line).err
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())
    assert len(read_table("out/r.csv")) == count
    others = sorted(path.suffix for path in Path("out").iterdir() if path.suffix != ".png")
    assert (others, len(list(Path("out").glob("*.png")))) == ([".csv", ".receipt"], count)
    masks = gt.segment_hands(hands.images)
    assert all(iou(read_mask(f"out/{i}.png").mask, masks[i % 4]) > 0.999 for i in range(count))
