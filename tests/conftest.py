import os

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


WORKER_COUNT = 2


def pytest_xdist_auto_num_workers(config):
    """Run the whole suite in parallel, and files named on the command line in this process."""
    return 0 if config.args_source == pytest.Config.ArgsSource.ARGS else WORKER_COUNT


def pytest_configure(config):
    if config.getoption("numprocesses"):
        # Workers and their subprocesses inherit this, and so do not compete for cores.
        os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")


def pytest_sessionfinish(session):
    """CI has everything but a GPU, so any other skip there hides a test that should have run."""
    is_worker = hasattr(session.config, "workerinput")  # The controller receives all reports.
    if is_worker or not os.environ.get("GESTURETORCH_NO_SKIPS"):
        return
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    for report in reporter.stats.get("skipped", []) if reporter else []:
        if "cuda" not in getattr(report, "keywords", ()):
            reporter.write_line(f"\nmust not skip: {report.nodeid}", red=True)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture
def two_threads():
    """Workers have one thread, with which no thread pool starts and no change to 1 shows."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(thread_count)
