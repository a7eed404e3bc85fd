"""The background under playback: put back where suppression took it, and lowered under a talker."""

from typing import NamedTuple

import numpy as np

from echofold.audio.stft import Stft
from echofold.compiled import lanes
from echofold.compiled.kernels import Scalars, kernel, scalars
from echofold.compiled.lanes import (
    QUIET,
    REAL,
    LaneArray,
    fill,
    least,
    load,
    most,
    power,
    sqrt,
    store,
)
from echofold.filters.kalman import SPEECH_GROUPS

_RATE = 0.1  # per hop
_RISE = 0.006  # per hop: 3 dB a second
_FIRST_RISE = 0.15  # of the gap, until a bin has been heard for about `_FIRST_HOPS`
_FIRST_HOPS = 30.0
_RESIDUAL = 0.2  # of the echo estimate: what lies under this may be the filter's own error
_LEVEL = 0.9  # of the running minimum, which echo can only raise: too little beats too much
# A frame's power over itself plus the floor, averaged over the bins, is about 0.4 or more. Far
# under that, what was learned was no background: a stream that starts in playback learns its echo.
_TOO_QUIET = 0.25
_FALL = 0.6  # per hop
_TRUE_LEVEL = 2.0  # of the floor, which follows the background's dips
_DEEPEST = 0.8  # the gain on the background under a talker is one less this: 14 dB
_PHASORS = lanes.pack(np.exp(2j * np.pi * np.random.default_rng(0).random(256 * lanes.WIDTH)))


class Comfort(NamedTuple):
    smooth: LaneArray  # (mics, groups)
    floor: LaneArray  # (mics, groups)
    minimum: LaneArray  # (mics, groups): of `smooth`, echo and all
    unheard: LaneArray  # (groups,): from 1 to 0, as the background of a bin becomes known
    output: LaneArray  # (mics, groups): the smoothed power that is left after suppression
    talk: LaneArray  # (groups,): the same over all microphones, before it is lowered
    phasors: LaneArray
    scale: float  # frames of random phase add up in power, and real ones in amplitude
    now: Scalars


def new_comfort(stft: Stft, mics: int) -> Comfort:
    smooth, floor, minimum, output = lanes.zeros((4, mics, len(stft.bins)), REAL)
    unheard = lanes.pack(np.ones(len(stft.bins) * lanes.WIDTH))
    windows = np.sum(stft.analysis**2.0) * np.sum(stft.synthesis**2.0)
    scale = float(stft.hop / (len(stft.analysis) * windows))
    talk, now = lanes.zeros((len(stft.bins),), REAL), scalars(hops=0, seed=1)
    return Comfort(smooth, floor, minimum, unheard, output, talk, _PHASORS, scale, now)


@kernel
def follow(
    comfort: Comfort, unsuppressed: LaneArray, echo: LaneArray, passed: LaneArray, quiet: float
) -> None:
    """Learn from `unsuppressed` (mics, groups), where it is neither echo nor a talker.

    `echo` (groups,) is the power of the estimate, `passed` (groups,) the share that is let
    through, and `quiet` the probability that nobody speaks.
    """
    now = comfort.now[0]
    now.hops += 1
    rate, heard = max(_RATE, 1 / now.hops), fill(0)
    for g in range(SPEECH_GROUPS):
        present = power(load(unsuppressed[0, g])) + QUIET
        heard += present / (present + load(comfort.floor[0, g]))
    kept = _FALL if lanes.total(heard) < _TOO_QUIET * SPEECH_GROUPS * lanes.WIDTH else 1.0
    for g in range(len(passed)):
        level = fill(QUIET)
        for m in range(len(unsuppressed)):
            level += load(comfort.minimum[m, g])
        clear = level / (level + load(echo[g]) * _RESIDUAL) * load(passed[g])
        trust, unheard = clear * clear * quiet, load(comfort.unheard[g])
        store(comfort.unheard[g], most(unheard * (1 - trust * (3 / _FIRST_HOPS)), 1e-5))
        for m in range(len(unsuppressed)):
            smooth, floor = load(comfort.smooth[m, g]), load(comfort.floor[m, g])
            smooth += (power(load(unsuppressed[m, g])) + QUIET - smooth) * rate
            # The last term lifts it out of digital silence.
            risen = load(comfort.minimum[m, g]) * (1 + _RISE) + smooth * 1e-6
            minimum = least(smooth, risen) if rate == _RATE else smooth
            floor += trust * (floor * 2 * _RISE + smooth * unheard * _FIRST_RISE)
            store(comfort.smooth[m, g], smooth)
            store(comfort.minimum[m, g], minimum)
            store(comfort.floor[m, g], least(floor, minimum) * kept + QUIET)


@kernel
def lower(comfort: Comfort, share: float, clean: LaneArray) -> None:
    """Take `share` of the steady background out of `clean` (mics, groups), by one real gain."""
    for g in range(len(comfort.talk)):
        present = floor = fill(QUIET)
        for m in range(len(clean)):
            present += power(load(clean[m, g]))
            floor += load(comfort.floor[m, g]) * _TRUE_LEVEL
        talk = (load(comfort.talk[g]) + present) * 0.5
        store(comfort.talk[g], talk)
        gain = 1 - least(floor / (talk + floor * 0.3), 1) * (share * _DEEPEST)
        for m in range(len(clean)):
            store(clean[m, g], load(clean[m, g]) * gain)


@kernel
def add(comfort: Comfort, passed: LaneArray, share: float, clean: LaneArray) -> None:
    """Fill `clean` (mics, groups) up to the background, with noise of random phase."""
    now, count = comfort.now[0], len(comfort.phasors)
    for m in range(len(clean)):
        for g in range(len(passed)):
            now.seed = (now.seed * 1103515245 + 12345) & 0x7FFFFFFF
            # The product of two entries: a short table then never sounds periodic.
            one, other = (now.seed >> 23) & (count - 1), (now.seed >> 15) & (count - 1)
            phasor = load(comfort.phasors[one]) * load(comfort.phasors[other])
            floor = least(load(comfort.floor[m, g]) * _LEVEL, load(comfort.smooth[m, g]))
            output = (load(comfort.output[m, g]) + power(load(clean[m, g])) + QUIET) * 0.5
            store(comfort.output[m, g], output)
            # None where a talker covers the gap.
            missing = most(least(floor * (1 - load(passed[g])), 1.5 * floor - output), 0)
            store(clean[m, g], load(clean[m, g]) + phasor * sqrt(missing * (share * comfort.scale)))
