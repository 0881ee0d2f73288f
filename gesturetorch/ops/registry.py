"""Registers irregular kernels as torch ops, so that tracing sees one opaque call."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from gesturetorch.ops.devices import uses_cpu_kernels


def register_op(
    name: str, schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]
) -> Callable[..., Any]:
    """Define ``torch.ops.gesturetorch.<name>`` and return it.

    ``torch.library.custom_op`` would be shorter, but its first call imports dynamo, for a second.
    """
    qualified = f"gesturetorch::{name}"
    torch.library.define(qualified, schema)
    torch.library.impl(qualified, "default", kernel)
    torch.library.register_fake(qualified, fake)
    return getattr(torch.ops.gesturetorch, name).default


def back_end(package: str, device: torch.device) -> ModuleType:
    """The module of an op's ``package`` for ``device``. Numba is imported only when it is used."""
    return import_module(f"{package}.{'numba' if uses_cpu_kernels(device) else 'tensor'}_backend")
