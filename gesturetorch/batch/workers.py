"""Worker processes that join a run as they become ready.

A new process needs seconds to import torch, so the calling process works in the meantime, and a
short run never waits for one. It steps back once one is ready, since computing there would hold up
the dispatch. Workers are fresh interpreters, never forks. Each ends when its
pipe closes, so none outlives a killed run.
"""

import io
import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import IO, Any, cast

import torch

# Ctrl-C reaches the whole process group, and is the caller's to handle. Collecting garbage
# less often shortens the import.
_START = (
    "import gc, signal; signal.signal(signal.SIGINT, signal.SIG_IGN); gc.set_threshold(100_000); "
    "from gesturetorch.batch.workers import serve; serve()"
)
_PIPE_BYTES = 1 << 19

Call = Callable[[str, Any], Any]


class Workers:
    """Calls methods of ``target`` in up to ``count`` places at once. Use it in a ``with`` block.

    Args:
        target: Pickled once for the processes.
        count: How many calls run at a time.
    """

    def __init__(self, target: object, count: int):
        self._target, self._count = target, count
        self._pickled = pickle.dumps(target)
        self._threads = ThreadPoolExecutor(count)
        self._processes: list[_Process] = []
        self._joined = self._closed = False
        self._idle: SimpleQueue[Call] = SimpleQueue()
        self._idle.put(self._call_here)

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        for process in self._processes:
            process.popen.terminate()
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes:
            process.close()

    def map(self, method: str, arguments: Iterable[Any], ahead: int) -> Iterator[Any]:
        """The results in order, taking at most ``ahead`` arguments beyond the last one given."""
        pending: deque[Future] = deque()
        for argument in arguments:
            if pending and len(self._processes) < self._count:
                self._processes.append(_Process(self._pickled, self._join))
            pending.append(self._threads.submit(self._call, method, argument))
            while pending and (len(pending) >= ahead or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def _join(self, call: Call) -> None:
        self._idle.put(call)
        self._joined = True

    def _call(self, method: str, argument: Any) -> Any:
        call = self._idle.get()
        try:
            return None if self._closed else call(method, argument)
        finally:
            if not self._joined or call != self._call_here:
                self._idle.put(call)

    def _call_here(self, method: str, argument: Any) -> Any:
        return getattr(self._target, method)(argument)


class _Process:
    def __init__(self, target: bytes, on_ready: Callable[[Call], None]):
        self.popen = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
            pipesize=_PIPE_BYTES,
        )
        self._requests = cast(IO[bytes], self.popen.stdin)
        self._replies = cast(IO[bytes], self.popen.stdout)
        self._starter = Thread(target=self._start, args=(target, on_ready))
        self._starter.start()

    def call(self, method: str, argument: Any) -> Any:
        result = self._exchange((method, argument))
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._starter.join()
        with suppress(OSError):
            self._requests.close()
        self._replies.close()
        self.popen.wait()

    def _start(self, target: bytes, on_ready: Callable[[Call], None]) -> None:
        # A process that died while starting is reported by its first call.
        with suppress(ChildProcessError):
            self._exchange(target)
        on_ready(self.call)

    def _exchange(self, request: Any) -> Any:
        try:
            _send(request, self._requests)
            return pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise ChildProcessError(
                f"a worker ended with status {self.popen.wait()}, perhaps for lack of memory; "
                "try fewer --workers, or --max-side"
            ) from None


def serve() -> None:
    """A worker's life: answer requests on standard input until it closes."""
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # Leaving by an exception removes the file that is being written.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError, SystemExit):
        target = pickle.loads(pickle.load(requests))
        _send(None, replies)
        while True:
            method, argument = pickle.load(requests)
            try:
                result = getattr(target, method)(argument)
            except Exception as error:
                result = error
            _send(result, replies)
    os._exit(0)


def dumps(value: Any) -> bytes:
    """``pickle.dumps``, with CPU tensors as arrays, which is several times faster."""
    buffer = io.BytesIO()
    _send(value, buffer)
    return buffer.getvalue()


def _send(value: Any, stream: IO[bytes]) -> None:
    pickler = pickle.Pickler(stream, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {torch.Tensor: lambda tensor: (torch.from_numpy, (tensor.numpy(),))}
    pickler.dump(value)
    stream.flush()
