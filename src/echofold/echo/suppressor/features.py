"""What the network sees: log powers in 48 bands up to 8 kHz, relative to the usual level."""

from typing import NamedTuple

import numpy as np

from echofold.audio.levels import Signal
from echofold.compiled import lanes
from echofold.compiled.kernels import Scalars, inlined, kernel, scalars
from echofold.compiled.lanes import (
    QUIET,
    REAL,
    WIDTH,
    LaneArray,
    Lanes,
    fill,
    least,
    load,
    most,
    power,
    rough_log2,
    store,
    total,
)
from echofold.echo.tracker import Tracker
from echofold.filters import history
from echofold.filters.kalman import LEAD_TAPS, Kalman

BANDS = 48
BAND_GROUPS = BANDS // WIDTH
BINS = 256  # 31 Hz apart at every rate
# Two bins wide where harmonics are resolved, then widening as the ear's bands do.
EDGES = np.rint(
    2 * np.arange(BANDS + 1) + (BINS - 2 * BANDS) * np.linspace(0, 1, BANDS + 1) ** 4
).astype(int)
CLEAN, MIC, ECHO, DOUBT, REF, FLOOR = range(6)  # the rows of bands, which a row of scalars follows
INPUTS = 6 * BANDS + WIDTH

_OCTAVES_PER_UNIT = 8.0  # 24 dB
_LOWEST_UNITS = -3.0
_FLOOR_RATE = 0.15  # per hop
_FLOOR_RISE = 1.006  # per hop: 3 dB a second


class Features(NamedTuple):
    values: LaneArray  # (INPUTS / WIDTH,)
    flat: Signal  # (INPUTS,), a view of `values`
    powers: LaneArray  # (5, BINS / WIDTH), scratch
    flat_powers: Signal  # (5, BINS), a view of `powers`
    membership: LaneArray  # (BINS,): a bin's weight in the bands of its group
    floor: LaneArray  # (2, BAND_GROUPS): the smoothed output, and its running minimum
    now: Scalars


def _membership() -> LaneArray:
    band = np.repeat(np.arange(BANDS), np.diff(EDGES))
    return lanes.pack((band[:, None] % WIDTH == np.arange(WIDTH)) / np.diff(EDGES)[band, None])[
        :, 0
    ]


_MEMBERSHIP = _membership()


def new_features() -> Features:
    values, powers = lanes.zeros((INPUTS // WIDTH,), REAL), lanes.zeros((5, BINS // WIDTH), REAL)
    floor = lanes.zeros((2, BAND_GROUPS), REAL)
    now = scalars(hops=0, level=0.0)
    return Features(
        values, lanes.floats(values), powers, lanes.floats(powers), _MEMBERSHIP, floor, now
    )


@kernel
def measure(
    features: Features,
    tracker: Tracker,
    f: Kalman,
    mic: LaneArray,
    clean: LaneArray,
    filtered: bool,
) -> None:
    """`mic` and `clean` are (mics, groups). `filtered` says whether the filter saw this frame."""
    now, state, powers = features.now[0], tracker.now[0], features.powers
    mics, gain = len(mic), (1 + f.volume[0].excess) ** 2 * filtered
    overall = fill(0)
    for g in range(min(mic.shape[1], BINS // WIDTH)):
        heard = left = echo = played = fill(0)
        for m in range(mics):
            heard += power(load(mic[m, g]))
            left += power(load(clean[m, g]))
            echo += power(load(f.echo[m, g]))
        for speaker in range(f.speakers):
            played += power(load(history.recent(f.history, g)[LEAD_TAPS * f.speakers + speaker]))
        store(powers[CLEAN, g], left * (1 / mics))
        store(powers[MIC, g], heard * (1 / mics))
        store(powers[ECHO, g], echo * (gain / mics))
        store(powers[DOUBT, g], load(f.doubt[g]) * (1.0 * filtered))
        store(powers[REF, g], played)
        overall += heard

    now.hops += 1
    level = total(overall) / (mics * BINS)
    now.level += (level - now.level) * max(0.02 if level > now.level else 0.002, 1 / now.hops)
    mic_scale, ref_scale = 1 / (now.level + QUIET), BINS / (state.level + QUIET)
    for group in range(BAND_GROUPS):
        left = heard = echo = doubt = played = fill(0)
        for k in range(EDGES[group * WIDTH], EDGES[(group + 1) * WIDTH]):
            weights = load(features.membership[k])
            left += weights * features.flat_powers[CLEAN, k]
            heard += weights * features.flat_powers[MIC, k]
            echo += weights * features.flat_powers[ECHO, k]
            doubt += weights * features.flat_powers[DOUBT, k]
            played += weights * features.flat_powers[REF, k]
        smooth = load(features.floor[0, group]) * (1 - _FLOOR_RATE) + (left + QUIET) * _FLOOR_RATE
        risen = most(load(features.floor[1, group]) * _FLOOR_RISE, now.level * 1e-7)
        floor = least(risen, smooth) if now.hops > 12 else smooth
        store(features.floor[0, group], smooth)
        store(features.floor[1, group], floor)
        for row, value in enumerate((left, heard, echo, doubt, played, floor)):
            scale = ref_scale if row == REF else mic_scale
            store(features.values[row * BAND_GROUPS + group], _units(value * scale))

    result, tail = f.now[0], features.flat[6 * BANDS :]
    tail[0], tail[1], tail[2] = filtered, state.activity, 50 / (50 + state.played)
    tail[3] = filtered * min(result.change, 4.0) ** 0.5
    tail[4] = filtered * max(min(f.volume[0].excess, 1.0), -1.0)
    tail[5], tail[6] = filtered * result.benefit, filtered * state.benefit
    tail[7] = filtered * 100 / (100 + result.played)
    tail[8] = (state.hunt > 0 or not state.locked) * min(state.height / 20, 2.0)


@inlined
def _units(ratio: Lanes) -> Lanes:
    return least(most(rough_log2(ratio) * (1 / _OCTAVES_PER_UNIT), _LOWEST_UNITS), 2) + 1
