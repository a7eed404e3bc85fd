"""Keeps the canceller from making a microphone louder, whatever the filter believes."""

from echofold.audio.levels import Signal
from echofold.compiled.kernels import kernel
from echofold.compiled.lanes import QUIET, LaneArray, fill, load, power, store, total
from echofold.filters.kalman import Kalman

# Talker and echo partly cancel each other in single frames, so a right output can be the louder.
_RATE = 0.15  # per hop
_SMOOTH_LIMIT = 1.3
_FRAME_LIMIT = 4.0


@kernel
def subtract(f: Kalman, mic: LaneArray, levels: Signal, clipping: bool, clean: LaneArray) -> None:
    """Set `clean` (mics, groups) to the filter's output, backed off towards `mic` if it is louder.

    `levels` (mics, 2) holds the running power of each.
    """
    mics, groups = mic.shape
    for m in range(mics):
        before = after = fill(0)
        for g in range(groups):
            store(clean[m, g], load(f.error[m, g]) * load(f.kept[g]))
            before += power(load(mic[m, g]))
            after += power(load(clean[m, g]))
        heard, left = total(before) + QUIET, total(after) + QUIET
        levels[m, 0] += (heard - levels[m, 0]) * _RATE
        levels[m, 1] += (left - levels[m, 1]) * _RATE
        excess = max(
            levels[m, 1] / (levels[m, 0] * _SMOOTH_LIMIT),
            left / (heard * (1.0 if clipping else _FRAME_LIMIT)),
        )
        if excess > 1:
            share = 0.0 if clipping else 1 / excess**2
            for g in range(groups):
                store(clean[m, g], load(mic[m, g]) + (load(clean[m, g]) - load(mic[m, g])) * share)
