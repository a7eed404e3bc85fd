"""The default filter: a Kalman filter in each STFT bin, over past frames of every loudspeaker.

In a bin, mic = (1 + excess) wᵀx + talker. The microphones share one covariance and one gain, so
each further one costs little and all are treated alike. `docs/design.md` gives the reasoning.
"""

import math
from typing import NamedTuple

import numpy as np

from echofold.audio.levels import Signal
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
    imag,
    join,
    least,
    load,
    most,
    power,
    real,
    sqrt,
    store,
    total,
)
from echofold.filters import covariance, reach, volume
from echofold.filters.covariance import BLOCK
from echofold.filters.history import History, new_history, predict, recent
from echofold.filters.reach import Reach

LEAD_TAPS = 2  # frames ahead of the direct sound, which overlapping frames leak into
SPEECH_GROUPS = 8  # up to 4 kHz: every rate has it, and every loudspeaker plays it

# What a path is expected to look like.
_PRIOR = 0.6  # its energy, as a share of the microphone's power over the reference's
_LEAD_DB = 6.2  # per tap ahead of the direct sound
_DECAY_DB = 55.0  # over the tail, in a usual room
_SLOW_DECAY_DB = 22.0  # and in a reverberant one,
_SLOW_SHARE = 0.04  # which is given this weight
_USUAL_TAPS = 34  # a longer tail is only allowed for: to expect it is to learn a talker as echo
# The update. Frames overlap, so each holds less news than a Kalman filter assumes.
_STEP = 0.8
_SHRINK = 0.55
# Where its own doubt is under this share of the error, a filter learns almost as much from every
# second frame. Above 8 kHz it takes every fourth.
_STEADY = 0.5
_NOISE_RATE = 0.27  # per hop: the talker's power follows the error
_NOISE_NOW = 0.088  # plus this share of the present error, for the first frame of a word
_NOISE_EXPLAINED = 0.5  # how far the filter's own uncertainty excuses the error
_LEAKAGE = 1e-8  # of the last frame's power: what lies under it came from other bins
_POSTERIOR = 0.8  # the share of the error that this uncertainty explains, and that is removed too

# The evidence for a changed path: an error whose phase keeps following the echo estimate's.
_LEAN_RATE = 0.17  # per hop
_LEAN_NOISE = 0.91  # bins where the estimate is under this many times the noise count less
_LEAN_CHANCE = 2.05  # what a talker reaches over all bins, relative to independent frames
_LEAN_CHANCE_GROUP = 3.39  # and in one group of bins
_LEAN_PRIOR = 5.6  # bin-frames of no evidence, so that a few bins cannot decide

# Process noise, in shares of the path's energy per hop of playback.
_WALK = 2e-6
_WALK_FIRST = 0.008  # at first, so that the uncertainty takes on the shape of the path found
_WALK_FIRST_HOPS = 53.0
_WALK_CHANGED = 0.16  # per unit of `change`
_WALK_CHANGED_GROUP = 0.069
_SPREAD_TAPS = 0.3  # how much of a bin's energy may turn up in any of its taps,
_SPREAD_BINS = 0.087  # of its neighbours' energy,
_SPREAD_PRIOR = 4.2e-4  # and of the prior, so that a weight of zero can grow again
_WHOLE_HOPS = 125.0  # of a new path, in which nothing is left out
_AGE_HOPS = 8  # process noise is added in batches, sooner when it is urgent


class Kalman(NamedTuple):
    speakers: int
    history: History
    weights: LaneArray  # (groups, mics, size)
    covariance: LaneArray  # (groups, size, BLOCK)
    reach: Reach
    profile: Signal  # (size,): the expected share of energy in each weight
    noise: LaneArray  # (groups,): the talker's and the background's power
    lean: LaneArray  # (mics, groups): the running phase of the error against the estimate
    lean_chance: LaneArray  # (groups,): its power if they were independent
    owed: Signal  # (groups,): process noise not yet added
    steady: Signal  # (groups,): whether it learns from some frames only
    volume: Scalars
    scratch: LaneArray  # (size,)
    bins: LaneArray  # (groups,)
    echo: LaneArray  # (mics, groups): the estimate, before this frame's update
    error: LaneArray  # (mics, groups)
    doubt: LaneArray  # (groups,): the expected power of the echo left in `error`
    kept: LaneArray  # (groups,): the share of `error` that is not expected to be echo
    now: Scalars


def new_kalman(bins: LaneArray, mics: int, speakers: int, taps: int) -> Kalman:
    groups, size = len(bins), -(-taps * speakers // BLOCK) * BLOCK
    tap = np.arange(size) // speakers - LEAD_TAPS
    age, usual = np.maximum(tap - 1, 0), min(taps, _USUAL_TAPS)
    profile = 10 ** (-(_DECAY_DB * age / usual + _LEAD_DB * np.maximum(-tap, 0)) / 10)
    profile += _SLOW_SHARE * usual / taps * 10 ** (-_SLOW_DECAY_DB * age / taps / 10)
    return Kalman(
        speakers=speakers,
        history=new_history(groups, size),
        weights=lanes.zeros((groups, mics, size), COMPLEX),
        covariance=lanes.zeros((groups, size, BLOCK), REAL),
        reach=reach.new_reach(groups, size, (LEAD_TAPS + 2) * speakers),
        profile=(profile / profile.sum() * speakers).astype(np.float32),
        noise=lanes.zeros((groups,), REAL),
        lean=lanes.zeros((mics, groups), COMPLEX),
        lean_chance=lanes.zeros((groups,), REAL),
        owed=np.zeros(groups),
        steady=np.zeros(groups, bool),
        volume=volume.new_volume(),
        scratch=lanes.zeros((size,), COMPLEX),
        bins=bins,
        echo=lanes.zeros((mics, groups), COMPLEX),
        error=lanes.zeros((mics, groups), COMPLEX),
        doubt=lanes.zeros((groups,), REAL),
        kept=lanes.zeros((groups,), REAL),
        now=scalars(
            prior=0.0,
            played=0.0,  # hops of playback since the restart
            settled=False,  # whether `noise` has a value
            whole=0.0,  # hops of playback for which every weight still learns from every frame
            hops=0,
            unaged=0,  # hops since process noise was added
            owed=0.0,
            change=0.0,  # 0 for a steady path, about 1 or more for a new one
            late=0.0,  # the echo lags the estimate by `late / late_weight` radians per bin
            late_weight=0.0,
            mic_power=0.0,
            error_power=0.0,
            benefit=0.0,  # from 1, where the estimate explains every bin, to 0 or less
        ),
    )


@kernel
def settle(f: Kalman) -> None:
    """Forget what passes, and keep the path."""
    now, gain = f.now[0], f.volume[0]
    now.settled, now.change, now.owed, now.mic_power = False, 0.0, 0.0, 0.0
    now.whole = _WHOLE_HOPS
    reach.widen(f.reach)
    gain.excess = gain.variance = gain.moves = 0.0
    for g in range(len(f.noise)):
        f.owed[g], f.steady[g] = 0, False
        store(f.lean_chance[g], fill(0))
        for m in range(len(f.lean)):
            store(f.lean[m, g], join(0, 0))


@kernel
def restart(f: Kalman, mic_power: LaneArray, ref_power: LaneArray) -> None:
    """Start from no path. Its size is guessed from the two signals' powers, (groups,)."""
    now = f.now[0]
    groups, mics, size = f.weights.shape
    # A mean of logarithms: no single band, such as bass that the loudspeaker lacks, decides it.
    nepers = 0.0
    for g in range(SPEECH_GROUPS):
        root = sqrt(sqrt(load(mic_power[g]) + QUIET) / sqrt(load(ref_power[g]) + QUIET))
        nepers += 4 * math.log(total(root) / lanes.WIDTH) / SPEECH_GROUPS
    now.prior, now.played = _PRIOR * math.exp(nepers), 0.0
    for g in range(groups):
        for n in range(size):
            for j in range(BLOCK):
                store(f.covariance[g, n, j], fill(now.prior * f.profile[n] * (j == n % BLOCK)))
            for m in range(mics):
                store(f.weights[g, m, n], join(0, 0))
    settle(f)


@kernel
def step(f: Kalman, mic: LaneArray, activity: float) -> None:
    """Cancel one frame of `mic` (mics, groups) and learn from it. `activity` is 0 in silence."""
    now = f.now[0]
    groups, mics, _ = f.weights.shape
    gain, share = 1 + f.volume[0].excess, 1 / mics
    playing = f.history.now[0].silent < f.weights.shape[2]  # or no weight matters, or learns
    leakage = now.mic_power * _LEAKAGE
    along = weight = late = late_weight = heard = left = benefit = fill(0)
    leaning = chance = counted = fill(0)
    for g in range(groups):
        x, size = recent(f.history, g), f.reach.used[g] * playing
        every = 1 if not (playing and f.steady[g]) else 2 if g < 2 * SPEECH_GROUPS else 4
        gains, learns = f.scratch[:size], not (now.hops + g) & (every - 1)
        doubt = covariance.project(f.covariance[g], x, gains) if learns else load(f.doubt[g])
        mic_power = echo_power = error_power = fill(0)
        cross = join(0, 0)
        for m in range(mics):
            echo = predict(f.weights[g, m, :size], x)
            error = load(mic[m, g]) - echo * gain
            store(f.echo[m, g], echo)
            store(f.error[m, g], error)
            mic_power += power(load(mic[m, g])) * share
            echo_power += power(echo) * share
            error_power += power(error) * share
            cross += error * conj(echo) * share

        noise = _follow_noise(f.noise[g], error_power, doubt, _NOISE_RATE if now.settled else 1.0)
        noise += leakage
        precision = 1 / (doubt + noise)
        store(f.doubt[g], doubt)
        store(f.kept[g], 1 - doubt * precision * _POSTERIOR)
        if learns:
            unsure = doubt * precision
            pace = precision * (every - unsure * (every - 1))
            f.steady[g] = now.whole < 0 and total(unsure) < _STEADY * lanes.WIDTH
            covariance.shrink(f.covariance[g], gains, pace * _SHRINK)
            for m in range(mics):
                w, push = f.weights[g, m], load(f.error[m, g]) * (pace * _STEP)
                for n in range(size):
                    store(w[n], load(w[n]) + load(gains[n]) * push)

        counts = echo_power / (echo_power + noise * _LEAN_NOISE)
        unit = counts / (sqrt(echo_power) * sqrt(error_power) + QUIET)
        lean_power = fill(0)
        for m in range(mics):
            lean = load(f.lean[m, g]) * (1 - _LEAN_RATE) + join(1e-9, 1e-9)
            lean += load(f.error[m, g]) * conj(load(f.echo[m, g])) * unit
            store(f.lean[m, g], lean)
            lean_power += power(lean) * share
        by_chance = load(f.lean_chance[g]) * (1 - _LEAN_RATE) ** 2 + counts * counts + 1e-9
        store(f.lean_chance[g], by_chance)
        leaning, chance, counted = leaning + lean_power, chance + by_chance, counted + counts
        if total(lean_power - by_chance * _LEAN_CHANCE_GROUP) > 0:  # seldom, and sums are slow
            here = total(lean_power), total(by_chance), total(counts)
            changed = _change(*here, total(echo_power * precision), _LEAN_CHANCE_GROUP)
            f.owed[g] += changed * _WALK_CHANGED_GROUP * activity

        k = load(f.bins[g])
        along += real(cross) * precision
        weight += echo_power * precision
        late -= imag(cross) * precision * k
        late_weight += echo_power * precision * k * k
        heard += mic_power
        left += error_power
        if g < SPEECH_GROUPS:
            benefit += (mic_power - error_power) / (mic_power + error_power + QUIET)

    louder = volume.correct(f.volume, total(along), total(weight), activity)
    for m in range(mics):
        for g in range(groups):
            store(f.error[m, g], load(f.error[m, g]) - load(f.echo[m, g]) * louder)

    now.settled, now.mic_power, now.error_power = True, total(heard), total(left)
    now.benefit = total(benefit) / (SPEECH_GROUPS * lanes.WIDTH)
    now.late, now.late_weight = total(late), total(late_weight)
    now.change = _change(total(leaning), total(chance), total(counted), total(weight), _LEAN_CHANCE)
    first = _WALK_FIRST / (1 + now.played / _WALK_FIRST_HOPS) ** 2
    now.owed += (_WALK + first + _WALK_CHANGED * now.change) * activity
    now.played += activity
    now.unaged, now.hops = now.unaged + 1, now.hops + 1
    if (
        now.unaged >= _AGE_HOPS * (1 if playing else 4)
        or now.owed > 0.02
        or f.volume[0].excess > 0.3
    ):
        _age(f)
    now.whole -= activity
    if playing and now.whole < 0 and not now.hops % reach.EVERY_HOPS:
        reach.trim(f.reach, f.history, f.weights, f.covariance, SPEECH_GROUPS)


@kernel
def coast(f: Kalman, mic: LaneArray) -> None:
    """Like `step`, but only subtract: for a frame that holds something other than the recording."""
    groups, mics, _ = f.weights.shape
    for g in range(groups):
        store(f.kept[g], fill(1))
        for m in range(mics):
            echo = predict(f.weights[g, m, : f.reach.used[g]], recent(f.history, g))
            store(f.error[m, g], load(mic[m, g]) - echo * (1 + f.volume[0].excess))


@inlined
def _follow_noise(smooth: LaneArray, error_power: Lanes, doubt: Lanes, rate: float) -> Lanes:
    """The power of all that is not echo, in this frame."""
    noise = load(smooth) + QUIET
    unexplained = 1 - doubt / (doubt + noise) * _NOISE_EXPLAINED
    noise = noise * (1 - rate) + error_power * unexplained * unexplained * rate
    store(smooth, noise)
    return noise + error_power * _NOISE_NOW + QUIET


@inlined
def _change(leaning: float, chance: float, counted: float, weight: float, limit: float) -> float:
    """How far the lean exceeds `limit`, times the size of the error relative to the echo."""
    excess = max(leaning / (chance + _LEAN_PRIOR) - limit, 0.0)
    return excess * min(counted * _LEAN_NOISE / (weight + 1e-6), 1.0)


@kernel
def _age(f: Kalman) -> None:
    """The time update: the variance of each weight grows towards its own expected energy."""
    now = f.now[0]
    groups, mics, _ = f.weights.shape
    factor = volume.hand_over(f.volume, now.unaged)
    for g in range(groups):
        energy, size = fill(0), f.reach.used[g]
        for n in range(size):
            own = fill(0)
            for m in range(mics):
                moved = load(f.weights[g, m, n]) * factor
                store(f.weights[g, m, n], moved)
                own += power(moved)
            store(f.scratch[n], join(own * (1 / mics), 0))
            energy += own
        spread = energy * _SPREAD_TAPS + total(energy) * (_SPREAD_BINS / lanes.WIDTH)
        spread = spread * (1 / (mics * f.speakers)) + now.prior * _SPREAD_PRIOR
        rate, f.owed[g] = min(now.owed + f.owed[g], 1.0), 0
        for n in range(size):
            variance = load(f.covariance[g, n, n % BLOCK])
            ceiling = real(load(f.scratch[n])) + spread * f.profile[n]
            store(
                f.covariance[g, n, n % BLOCK],
                most(variance, least(variance + ceiling * rate, ceiling)),
            )
    now.unaged, now.owed = 0, 0.0
