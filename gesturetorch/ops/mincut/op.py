"""The min-cut op: argument checks, integer scaling and the choice of a back end.

Every back end has one function, ``push_relabel(terminal, edges, reverse_edges, flow, keep_flow)``.
It takes contiguous ``int32`` tensors that are not empty, changes none of them, and returns the
mask and the new flow (``None`` unless ``keep_flow``).
"""

import os
import sysconfig
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from gesturetorch.ops.checks import check_choice, check_tensor
from gesturetorch.ops.devices import compute_device, uses_cpu_kernels
from gesturetorch.ops.grid import FORWARD, link_ends
from gesturetorch.ops.registry import register_op

Backend = Literal["auto", "numba", "tensor", "triton"]

#: The largest link. A pixel's eight links and its terminal then sum within ``int32``.
MAX_LINK = 1 << 26
#: A terminal capacity that outweighs any pixel's links, and so fixes the pixel's side.
HARD = 8 * MAX_LINK + 1


class Cut(NamedTuple):
    """A minimum cut, and the flow that proves it.

    Attributes:
        mask: ``(B, H, W)`` ``bool``, true on the source side.
        flow: Shaped like ``edges``: the net flow from each pixel to its forward neighbours. It
            fills every link that leaves the mask. What it leaves of ``terminal`` is at least zero
            inside the mask and at most zero outside.
    """

    mask: Tensor
    flow: Tensor


def min_cut(
    terminal: Tensor,
    edges: Tensor,
    *,
    reverse_edges: Tensor | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """The smallest source side of a minimum s–t cut, for each grid of a batch.

    Integer capacities are cut exactly. Float capacities are first scaled, per image, so that the
    largest link is 2²⁶, and rounded. An infinite terminal capacity fixes its pixel.

    Args:
        terminal: ``(B, H, W)`` source capacity minus sink capacity.
        edges: ``(B, 4, H, W)`` capacities, 0 to 2²⁶ if integer, between each pixel and its right,
            lower, lower-right and lower-left neighbour; ``(B, 2, H, W)`` for the first two alone.
            Links that leave the grid are ignored.
        reverse_edges: Capacities from those neighbours back to the pixel; by default ``edges``.
        backend: ``"auto"`` is Numba on the CPU, Triton on CUDA if it can run, and otherwise
            ``"tensor"``, which is plain PyTorch. All return the same mask.

    Returns:
        ``(B, H, W)`` ``bool``, true on the source side.

    Example:
        >>> terminal = torch.tensor([[[9, 0, 0, -9]]])
        >>> edges = torch.tensor([[[[5, 1, 5, 0]], [[0, 0, 0, 0]]]])
        >>> min_cut(terminal, edges)
        tensor([[[ True,  True, False, False]]])
    """
    return _checked_solve(terminal, edges, reverse_edges, None, False, backend).mask


def max_flow(
    terminal: Tensor,
    edges: Tensor,
    *,
    reverse_edges: Tensor | None = None,
    flow: Tensor | None = None,
    backend: Backend = "auto",
) -> Cut:
    """:func:`min_cut` that returns its flow too, and can start from an earlier one.

    Args:
        flow: The flow of a similar graph. It is clipped to the capacities, and changes the time
            that the cut takes, never the mask.
    """
    return _checked_solve(terminal, edges, reverse_edges, flow, True, backend)


def solve(
    terminal: Tensor,
    edges: Tensor,
    reverse_edges: Tensor | None = None,
    flow: Tensor | None = None,
    keep_flow: bool = False,
    backend: Backend = "auto",
) -> Cut:
    """The registered op, for ``int32`` graphs known to be valid. Its flow is empty unless kept."""
    return Cut(*_op(terminal, edges, reverse_edges, flow, keep_flow, backend))


def _checked_solve(
    terminal: Tensor,
    edges: Tensor,
    reverse_edges: Tensor | None,
    flow: Tensor | None,
    keep_flow: bool,
    backend: Backend,
) -> Cut:
    _check_shapes(terminal, edges, reverse_edges, flow)
    check_choice(backend, "backend", get_args(Backend))
    home, device = terminal.device, compute_device(terminal.device)
    terminal = terminal.detach().to(device)
    links = [x.detach().to(device) for x in (edges, reverse_edges) if x is not None]
    flow = None if flow is None else flow.detach().to(device)
    floating = any(x.is_floating_point() for x in (terminal, *links))
    if terminal.numel() and not _in_range(terminal, links, floating):
        links = [_on_grid(x) for x in links]
        if not _in_range(terminal, links, floating):
            raise ValueError(_range_fault(terminal, links))

    scale = None
    if floating and terminal.numel():
        links = [_on_grid(x).double() for x in links]
        largest = torch.cat([x.flatten(1).amax(1, keepdim=True) for x in links], 1).amax(1)
        scale = MAX_LINK / largest.clamp_min(1e-200).view(-1, 1, 1, 1)
        terminal = (terminal.double() * scale[:, 0]).round()
        links = [(x * scale).round() for x in links]
        flow = None if flow is None else (flow * scale).round()
    forward, *backward = (x.int() for x in links)
    mask, flow = solve(
        _saturated_int32(terminal),
        forward,
        backward[0] if backward else None,
        None if flow is None else _saturated_int32(flow),
        keep_flow,
        backend,
    )
    if scale is not None and keep_flow:
        flow = (flow / scale).to(torch.promote_types(edges.dtype, torch.float32))
    return Cut(mask.to(home), flow.to(home))


def _check_shapes(
    terminal: Tensor, edges: Tensor, reverse_edges: Tensor | None, flow: Tensor | None
) -> None:
    batch, height, width = check_tensor(terminal, "terminal", "B H W").shape
    if height * width >= 1 << 29:
        raise ValueError(f"a grid must have under 2²⁹ pixels, not {width}×{height}")
    check_tensor(edges, "edges", "B D H W")
    shape = (batch, 2 if edges.shape[1] == 2 else 4, height, width)
    for name, links in (("edges", edges), ("reverse_edges", reverse_edges), ("flow", flow)):
        if links is None:
            continue
        if check_tensor(links, name, "B D H W").shape != shape:
            raise ValueError(
                f"{name} must have the shape {shape}, to match terminal with 2 or 4 directions, "
                f"not {tuple(links.shape)}"
            )
        if links.device != terminal.device:
            raise ValueError(f"{name} is on {links.device}, but terminal on {terminal.device}")


def _in_range(terminal: Tensor, links: list[Tensor], floating: bool) -> bool:
    if torch.compiler.is_compiling():
        return True
    limit = torch.finfo(torch.float64).max if floating else MAX_LINK
    bounds = torch.stack([bound.double() for x in links for bound in x.aminmax()])
    valid = ((bounds >= 0) & (bounds <= limit)).all()
    return bool(valid & ~terminal.isnan().any() if floating else valid)


def _range_fault(terminal: Tensor, links: list[Tensor]) -> str:
    if any(x.isnan().any() for x in (terminal, *links)):
        return "capacities contain NaN"
    lowest, highest = min(x.min().item() for x in links), max(x.max().item() for x in links)
    if lowest < 0:
        return f"links must not be negative, but one is {lowest}"
    return f"links must be finite, and at most 2²⁶ = {MAX_LINK} if integer, but one is {highest}"


def _on_grid(links: Tensor) -> Tensor:
    """``links`` with those that leave the grid set to zero."""
    kept = torch.zeros_like(links)
    for direction, step in enumerate(FORWARD[: links.shape[1]]):
        link_ends(kept[:, direction], *step)[0].copy_(link_ends(links[:, direction], *step)[0])
    return kept


def _saturated_int32(values: Tensor) -> Tensor:
    return values if values.dtype == torch.int32 else values.double().clamp(-HARD, HARD).int()


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


@cache
def _can_build_launcher() -> bool:
    """Triton needs a C compiler and Python's headers for that. Slim CUDA containers lack them."""
    compiler = os.environ.get("CC") or which("gcc") or which("clang")
    return bool(compiler) and Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h").exists()


def _default_backend(device: torch.device) -> Backend:
    if uses_cpu_kernels(device):
        return "numba"
    if device.type != "cuda" or not _has_triton():
        return "tensor"
    if _can_build_launcher():
        return "triton"
    warnings.warn(
        "cuts on CUDA are far slower until a C compiler and Python's headers are "
        "installed, as by apt install gcc python3-dev",
        stacklevel=1,
    )
    return "tensor"


def _outputs(
    terminal: Tensor,
    edges: Tensor,
    reverse_edges: Tensor | None,
    flow: Tensor | None,
    keep_flow: bool,
    backend: str,
) -> tuple[Tensor, Tensor]:
    mask = terminal.new_empty(terminal.shape, dtype=torch.bool)
    return mask, edges.new_empty(edges.shape if keep_flow else (0,))


def _dispatch(
    terminal: Tensor,
    edges: Tensor,
    reverse_edges: Tensor | None,
    flow: Tensor | None,
    keep_flow: bool,
    backend: str,
) -> tuple[Tensor, Tensor]:
    if not terminal.numel():
        return _outputs(terminal, edges, reverse_edges, flow, keep_flow, backend)
    if backend == "auto":
        backend = _default_backend(terminal.device)
    if backend == "triton" and not _has_triton():
        raise ValueError('backend="triton" needs the triton package, which is not installed')
    edges = edges.contiguous()
    mask, flow = import_module(f"{__package__}.{backend}_backend").push_relabel(
        terminal.contiguous(),
        edges,
        edges if reverse_edges is None else reverse_edges.contiguous(),
        None if flow is None else flow.contiguous(),
        keep_flow,
    )
    return mask, edges.new_empty(0) if flow is None else flow


_op = register_op(
    "min_cut",
    "(Tensor terminal, Tensor edges, Tensor? reverse_edges, Tensor? flow, bool keep_flow, "
    "str backend) -> (Tensor, Tensor)",
    _dispatch,
    _outputs,
)
