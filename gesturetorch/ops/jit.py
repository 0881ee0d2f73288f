"""How CPU kernels are compiled: without the GIL, cached on disk, and announced."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache


def kernel(function: Callable[..., Any], fastmath: bool = False) -> Any:
    """Decorate a Numba kernel.

    The compiled code is cached beside the source or, if that is read-only, in the user's cache
    directory. If neither is writable, each process compiles the kernel again.
    """
    dispatcher = njit(nogil=True, fastmath=fastmath)(function)
    with suppress(RuntimeError):  # Numba found no writable cache directory.
        dispatcher._cache = _FaultTolerantCache(function)  # What `cache=True` sets.
    return dispatcher


class _FaultTolerantCache(FunctionCache):
    """Numba's disk cache, in which a damaged entry is a miss and a failed write is ignored."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # Unpickling a damaged file can raise any type.
            with suppress(OSError):
                self.flush()  # Writes an empty index, which `save_overload` can extend.
            return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(Exception):  # The disk is full, or a damaged index could not be replaced.
            super().save_overload(signature, compile_result)


@cache
def _announce() -> None:
    logging.getLogger("gesturetorch").warning(
        "compiling gesturetorch's CPU kernels; this takes some seconds, once for each install"
    )


class _Announcer(event.Listener):
    def on_start(self, compilation: event.Event) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith("gesturetorch."):
            _announce()

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
