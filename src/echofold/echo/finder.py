"""Finds the delay of the echo: a running phase-only cross-spectrum for each hop of lag."""

import math
from typing import NamedTuple

import numpy as np

from echofold.audio import stft as transform
from echofold.audio.levels import Signal
from echofold.audio.stft import Stft
from echofold.compiled import lanes
from echofold.compiled.kernels import Scalars, inlined, kernel, scalars
from echofold.compiled.lanes import (
    COMPLEX,
    QUIET,
    REAL,
    LaneArray,
    Lanes,
    conj,
    fill,
    join,
    load,
    power,
    sqrt,
    store,
    total,
)
from echofold.echo.signals import mix_weight
from echofold.filters.kalman import SPEECH_GROUPS

_BINS = SPEECH_GROUPS * lanes.WIDTH
_FAINT = 1.0  # of a bin's usual power: below it the echo is probably lost in noise, and counts less
_USUAL_HOPS = 100
_LOWEST_BIN = 2  # any two offsets look alike
_LEAST_WEIGHT = 0.05  # so that a hum in both signals, a few bins wide, is no tall peak


class Finder(NamedTuple):
    played: LaneArray  # (lags, SPEECH_GROUPS): a ring of the reference's phases
    weights: Signal  # (lags,): the mean power of each of those frames, from 0 to 1
    usual: LaneArray  # (SPEECH_GROUPS,): the reference's power
    heard: LaneArray  # (SPEECH_GROUPS,): the microphones' phases
    cross: LaneArray  # (lags, SPEECH_GROUPS)
    variance: Signal  # (lags,): what that of `cross` would be for unrelated signals
    now: Scalars


def new_finder(lags: int) -> Finder:
    return Finder(
        lanes.zeros((lags, SPEECH_GROUPS), COMPLEX),
        np.zeros(lags, np.float32),
        lanes.zeros((SPEECH_GROUPS,), REAL),
        lanes.zeros((SPEECH_GROUPS,), COMPLEX),
        lanes.zeros((lags, SPEECH_GROUPS), COMPLEX),
        np.zeros(lags, np.float32),
        scalars(newest=0, stale=False),  # set `stale` to make the next search start afresh
    )


@inlined
def phase(value: Lanes) -> Lanes:
    return value * (1 / sqrt(power(value) + QUIET))


@kernel
def remember(finder: Finder, stft: Stft, row: int) -> None:
    """Keep the reference frame in `row`."""
    now = finder.now[0]
    now.newest = (now.newest or len(finder.played)) - 1
    weight = fill(0)
    for g in range(SPEECH_GROUPS):
        x, usual = transform.spectrum(stft, row, g), load(finder.usual[g])
        x = lanes.if_less(load(stft.bins[g]), _LOWEST_BIN, join(0, 0), x)
        usual += (power(x) + QUIET - usual) * (1 / _USUAL_HOPS)
        store(finder.usual[g], usual)
        x *= 1 / sqrt(power(x) + usual * _FAINT + QUIET)
        store(finder.played[now.newest, g], x)
        weight += power(x)
    mean = total(weight) / _BINS
    finder.weights[now.newest] = max(mean, _LEAST_WEIGHT) if mean > 1e-5 else 0


@kernel
def search(finder: Finder, stft: Stft, mic: LaneArray, keep: float) -> tuple[float, float]:
    """Add a frame of `mic` (mics, groups) to `keep` times the past.

    Returns the best lag in samples, and its height in the standard deviations of chance.
    """
    now, lags = finder.now[0], len(finder.played)
    keep, now.stale = 0.0 if now.stale else keep, False
    for g in range(SPEECH_GROUPS):
        mix = join(0, 0)
        for m in range(len(mic)):
            mix += load(mic[m, g]) * mix_weight(m)
        store(finder.heard[g], phase(mix))

    best, most = 0, 0.0
    for lag in range(lags):
        at = now.newest + lag - (lags if now.newest + lag >= lags else 0)
        if finder.weights[at] or not keep:  # evidence does not fade while nothing plays
            energy = fill(0)
            for g in range(SPEECH_GROUPS):
                term = load(finder.heard[g]) * conj(load(finder.played[at, g]))
                cross = load(finder.cross[lag, g]) * keep + term
                store(finder.cross[lag, g], cross)
                energy += power(cross)
            finder.variance[lag] = finder.variance[lag] * keep**2 + finder.weights[at]
            coherence = total(energy) / (finder.variance[lag] + 1)
            if coherence > most:
                best, most = lag, coherence
    if not most:
        return 0.0, 0.0
    offset, height = peak(stft, finder.cross[best])
    return best * stft.hop + offset, height / math.sqrt(finder.variance[best] * _BINS / 2 + 1e-9)


@kernel
def peak(stft: Stft, cross: LaneArray) -> tuple[float, float]:
    """The lag in samples and the height of the strongest arrival in a cross-spectrum (groups,)."""
    for g in range(stft.pairs.shape[1]):
        transform.set_spectrum(stft, 0, g, load(cross[g]) if g < len(cross) else join(0, 0))
    transform.inverse(stft, 1)
    correlation, best, most = stft.frames[0], 0, np.float32(0)
    for lag in range(-stft.hop * 3 // 2, stft.hop * 3 // 2):
        if abs(correlation[lag]) > most:
            best, most = lag, abs(correlation[lag])
    before, at, after = correlation[best - 1], correlation[best], correlation[best + 1]
    bend = before - 2 * at + after
    vertex = min(max((before - after) / (2 * bend), -0.5), 0.5) if bend else 0.0
    return best + vertex, float(most) / 2


@kernel
def forget(finder: Finder) -> None:
    """Drop the reference frames, which no longer lie at the lags that they stand for."""
    for lag in range(len(finder.played)):
        finder.weights[lag] = 0
        for g in range(SPEECH_GROUPS):
            store(finder.played[lag, g], join(0, 0))
    finder.now[0].stale = True
