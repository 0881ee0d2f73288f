import os
from itertools import count, islice

import pytest
import torch

from gesturetorch.batch.inputs import Inputs, make_tasks
from gesturetorch.batch.job import transfer
from gesturetorch.batch.options import RunOptions
from gesturetorch.batch.running import run_side_by_side, run_staged
from gesturetorch.data import read_mask, write_image
from tests.batch.jobs import ThresholdJob, noise_tasks


def staged(job, tasks, workers, batch_size):
    return run_staged(job, tasks, workers, batch_size, torch.device("cpu"))


@pytest.mark.parametrize(("run", "workers"), [(run_side_by_side, 2), (staged, 1)])
@pytest.mark.usefixtures("two_threads")
def test_workers_join_in_and_the_order_is_kept(tmp_path, run, workers):
    tasks, masks = noise_tasks(tmp_path / "in", 200)
    threads = torch.get_num_threads()
    outcomes = list(run(ThresholdJob(tmp_path / "out", slow_in=os.getpid()), tasks, workers, 4))
    assert [outcome.name for outcome in outcomes] == list(masks)
    assert all(torch.equal(read_mask(tmp_path / "out" / n).mask, m) for n, m in masks.items())
    joined = {outcome.quality for outcome in outcomes} - {os.getpid()}
    assert 1 <= len(joined) <= workers
    for worker in joined:
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(("fault", "message"), [("die", "worker ended"), ("full", "No space")])
def test_a_lost_worker_or_a_full_disk_stops_the_run(tmp_path, fault, message):
    tasks, _ = noise_tasks(tmp_path / "in", 200)
    with pytest.raises(OSError, match=message):
        list(run_side_by_side(ThresholdJob(tmp_path / "out", os.getpid(), fault), tasks, 2, 4))


@pytest.mark.parametrize("run", [run_side_by_side, staged])
def test_tasks_are_taken_only_as_they_are_needed(tmp_path, run):
    (task,), _ = noise_tasks(tmp_path / "in", 1)
    taken = count()
    outcomes = run(ThresholdJob(tmp_path / "out"), (task for _ in taken), 2, 4)
    assert len(list(islice(outcomes, 20))) == 20
    outcomes.close()
    assert next(taken) < 200


def test_a_file_that_fails_at_any_stage_spares_its_batch(tmp_path):
    noise_tasks(tmp_path / "in", 2)
    (tmp_path / "in/broken.png").write_text("?")
    write_image(tmp_path / "in/refused.png", torch.zeros(3, 2, 2))
    (tmp_path / "out/0001.png").mkdir(parents=True)
    tasks = make_tasks(Inputs([tmp_path / "in"]), None)
    errors = [o.error for o in run_side_by_side(ThresholdJob(tmp_path / "out"), tasks, 1, 8)]
    assert errors == [
        None,
        f"{tmp_path}/out/0001.png: Is a directory",
        f"{tmp_path}/in/broken.png is not an image, or is damaged",
        f"{tmp_path}/in/refused.png: it is refused",
    ]


def test_transfer_keeps_shapes_and_values(device):
    tensors = [torch.arange(6).view(2, 3), torch.arange(4).view(1, 4, 1)]
    assert [t.shape for t in transfer(tensors, torch.device("meta"))] == [(2, 3), (1, 4, 1)]
    moved = transfer(tensors, device)
    assert {tensor.device.type for tensor in moved} == {device.type}
    assert all(map(torch.equal, transfer(moved, torch.device("cpu")), tensors))


def test_no_workers_means_this_process_alone(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    assert [RunOptions(workers=count).local_workers() for count in (0, 3, None)] == [1, 3, 16]
