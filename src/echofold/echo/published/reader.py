"""Reads a signal between its samples, at a delay that moves."""

import math

import numpy as np

from echofold.audio.levels import Signal
from echofold.compiled.kernels import entry

REACH = 32  # samples either side
_PHASES = 1024  # the nearest is within -65 dB of exact at a quarter of the rate


def _sincs() -> Signal:
    times = np.arange(1 - REACH, REACH + 1) - np.arange(_PHASES + 1)[:, None] / _PHASES
    window = np.i0(7 * np.sqrt(1 - (times / REACH) ** 2)) / np.i0(7)
    return (np.sinc(times) * window).astype(np.float32)


SINCS = _sincs()


@entry
def read(samples: Signal, mask: int, sincs: Signal, first: float, pace: float, out: Signal) -> None:
    """Set `out[n]` to `samples` (channels, times) at time `(first + n * pace) & mask`."""
    for channel in range(len(samples)):
        row = samples[channel]
        for n in range(len(out)):
            time = first + n * pace
            whole = math.floor(time)
            if time == whole:
                out[n, channel] = row[whole & mask]
                continue
            sinc, near = sincs[round((time - whole) * _PHASES)], row[(whole + 1 - REACH) & mask :]
            value = np.float32(0)
            for k in range(2 * REACH):
                value += sinc[k] * near[k]
            out[n, channel] = value
