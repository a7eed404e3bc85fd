"""Keeps the strongest arrival on a frame, where the filter models it best.

A new path or a silence under drift can leave it a few samples off, and each costs a little.
"""

import math

from echofold.audio.stft import OVERLAP
from echofold.compiled.kernels import kernel
from echofold.compiled.lanes import WIDTH, load, store
from echofold.echo import checkpoint
from echofold.echo.signals import Signals
from echofold.echo.tracker import Tracker
from echofold.filters.kalman import LEAD_TAPS, Kalman

EVERY_HOPS = 256  # the filter needs about this long to learn what a step changes beyond the phase
_STEP_HOPS = 1 / 128  # a sample at 16 kHz
_NEAR_HOPS = 2 * _STEP_HOPS
_PLAYING = 0.9  # of full activity


@kernel
def centre(tracker: Tracker, f: Kalman, signals: Signals, end: int) -> None:
    """Move a little of the delay from the filter to the reference, or back. The echo stays."""
    now, timing = tracker.now[0], tracker.clock[0]
    off = now.arrival - max(math.floor(now.arrival + 0.5), LEAD_TAPS)
    step = math.copysign(_STEP_HOPS, off)
    room = 0 <= timing.delay + step <= signals.longest_delay / signals.stft.hop
    if abs(off) < _NEAR_HOPS or now.activity < _PLAYING or not room:
        return
    timing.delay, now.arrival = timing.delay + step, now.arrival - step
    checkpoint.refill(f, signals, end, timing.delay)
    groups, mics, size = f.weights.shape
    for g in range(groups):
        for k in range(WIDTH):
            radians = 2 * math.pi / OVERLAP * step * (g * WIDTH + k)
            f.scratch[0].re[k], f.scratch[0].im[k] = math.cos(radians), math.sin(radians)
        for m in range(mics):
            for n in range(size):
                store(f.weights[g, m, n], load(f.weights[g, m, n]) * load(f.scratch[0]))
