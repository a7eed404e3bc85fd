"""The recent past of a signal, from which any frame can be read in one piece."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from echofold.audio.levels import Signal
from echofold.compiled import lanes
from echofold.compiled.kernels import kernel, view

_OFFSET_HOPS = 64  # half a second: long enough to leave the lowest notes alone
_FULL_SCALE = np.float32(0.999)


class Ring(NamedTuple):
    samples: Signal  # (channels, size + frame): the start is repeated after the end
    offset: Signal  # (channels,), the running mean
    size: int  # a power of two


def new_ring(channels: int, history: int, frame: int) -> Ring:
    size = 1 << (history + frame).bit_length()
    samples = lanes.zeros((channels, size + frame), np.float32)
    return Ring(samples, np.zeros(channels, np.float32), size)


@kernel
def write(ring: Ring, start: int, block: Signal) -> None:
    """Store `block` (samples, channels), no longer than a frame, from time `start` on."""
    at, count, channels = start & (ring.size - 1), block.shape[0], block.shape[1]
    frame = ring.samples.shape[1] - ring.size
    for channel in range(channels):
        row = ring.samples[channel]
        target = row[at:]
        if channels == 1:  # the same loop, with a stride that lets it vectorise
            for n in range(count):
                target[n] = block.flat[n]
        else:
            for n in range(count):
                target[n] = block[n, channel]
        for n in range(ring.size, at + count):
            row[n - ring.size] = row[n]
        for n in range(at, min(at + count, frame)):
            row[n + ring.size] = row[n]


@view
def since(ring: Ring, channel: int, start: int) -> Signal:
    """The samples from time `start` on: a frame of them at least."""
    return ring.samples[channel, start & (ring.size - 1) :]


@register_jitable(inline="always")
def at_full_scale(samples: Any) -> Any:
    """Floats beyond it are on some other scale."""
    return (np.abs(samples) >= _FULL_SCALE) & (np.abs(samples) <= np.float32(1))


@kernel
def follow_offset(ring: Ring, end: int, hop: int) -> int:
    """Add the hop that ends at time `end` to the running mean. Counts its samples at full scale."""
    clipped = np.int32(0)
    for channel in range(len(ring.offset)):
        samples, offset = since(ring, channel, end - hop), ring.offset[channel]
        excess, size = np.float32(0), np.float32(0)
        for n in range(hop):
            excess += samples[n] - offset
            size += abs(samples[n])
            clipped += np.int32(at_full_scale(samples[n]))
        # Digital silence has no offset, whatever came before it.
        ring.offset[channel] = offset + excess / min(end, _OFFSET_HOPS * hop) if size else 0
    if end == hop:
        _rest_at_offset(ring, hop)
    return int(clipped)


@kernel
def _rest_at_offset(ring: Ring, hop: int) -> None:
    """Fill the time before the first hop with its mean, so that an offset is no step."""
    for channel in range(len(ring.offset)):
        past = ring.samples[channel, hop : ring.size]
        for n in range(len(past)):
            past[n] = ring.offset[channel]
