"""The Triton kernel that moves each image between its phases, with no word from the host.

An image's *phase* is ``RELABELLING``, ``FINISHED``, or the number of push sweeps it has left.
Each tile has three flags:

- *awake*: it needs a visit in this phase.
- *stale*: its heights must be found anew in the next global relabel.
- *status*: what its last relabel found. A ``SETTLED`` tile holds only deficits and pixels that
  cannot reach one, and never will. It is left alone until flow is pushed into it.
"""

import triton
import triton.language as tl

FINISHED = tl.constexpr(-1)
RELABELLING = tl.constexpr(0)

SETTLED = tl.constexpr(0)
#: Some pixel has a path to a deficit.
DEEP = tl.constexpr(1)
#: Some pixel with excess has one.
ACTIVE = tl.constexpr(2)

# Chunks are walked by while loops: range() fails in Triton 3.6's interpreter with NumPy 2.4.
_CHUNK = tl.constexpr(1024)


@triton.jit(do_not_specialize=["tiles"])
def advance(
    awake_ptr: tl.tensor,
    stale_ptr: tl.tensor,
    status_ptr: tl.tensor,
    phase_ptr: tl.tensor,
    relabels_ptr: tl.tensor,
    tiles: tl.tensor,
) -> None:
    """End an image's phase if it is over. It finishes only on a relabel with no active tile.

    A program touches one image. All that it overwrites is read before the barrier, or not at all.
    """
    image = tl.program_id(0).to(tl.int64)
    phase, relabels = tl.load(phase_ptr + image), tl.load(relabels_ptr + image)
    if phase != FINISHED:
        awake_ptr += image * tiles
        stale_ptr += image * tiles
        status_ptr += image * tiles
        busy = _largest(awake_ptr, tiles) != 0
        tl.debug_barrier()
        if phase == RELABELLING:
            if not busy:
                active = _largest(status_ptr, tiles) == ACTIVE
                _flag(awake_ptr, status_ptr, ACTIVE, tiles)
                _flag(stale_ptr, status_ptr, DEEP, tiles)
                # Late excess has far to go, so each push phase is a sweep longer than the last.
                tl.store(phase_ptr + image, tl.where(active, 2 + relabels, FINISHED))
                tl.store(relabels_ptr + image, relabels + 1)
        elif busy & (phase > 1):
            tl.store(phase_ptr + image, phase - 1)
        else:
            _flag(awake_ptr, stale_ptr, 1, tiles)
            tl.store(phase_ptr + image, RELABELLING)


@triton.jit
def _largest(flags_ptr: tl.tensor, tiles: tl.tensor) -> tl.tensor:
    largest = tl.full([_CHUNK], 0, tl.int32)
    start = tl.full([], 0, tl.int32)
    while start < tiles:
        tile = start + tl.arange(0, _CHUNK)
        start += _CHUNK
        largest = tl.maximum(largest, tl.load(flags_ptr + tile, tile < tiles, 0).to(tl.int32))
    return tl.max(largest)


@triton.jit
def _flag(
    flags_ptr: tl.tensor, values_ptr: tl.tensor, LEAST: tl.constexpr, tiles: tl.tensor
) -> None:
    """Set the flags of the tiles whose value is at least ``LEAST``, and clear the others."""
    start = tl.full([], 0, tl.int32)
    while start < tiles:
        tile = start + tl.arange(0, _CHUNK)
        start += _CHUNK
        values = tl.load(values_ptr + tile, tile < tiles, 0)
        tl.store(flags_ptr + tile, (values >= LEAST).to(tl.int8), tile < tiles)
