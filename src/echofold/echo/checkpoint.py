"""A path kept aside: a prior's, or the last good one, which after a jump fits somewhere else."""

import math
from typing import NamedTuple

import numpy as np

from echofold.audio.levels import Signal
from echofold.compiled import lanes
from echofold.compiled.kernels import Scalars, kernel, scalars
from echofold.compiled.lanes import QUIET, LaneArray, conj, join, load, power, sqrt, store, total
from echofold.echo import finder
from echofold.echo.signals import Signals, analyse
from echofold.filters import history, kalman
from echofold.filters.kalman import Kalman

TRIAL_HOPS = 16
_BETTER = 0.7  # of the running filter's error
# A prior is judged by phase alone, in standard deviations of chance: its gain may be wrong, and a
# talker may be far the louder.
_RECOGNISED = 13.0
_EXPECTED = 10.0  # at the one delay that it names
_EXPECTED_KEEP = 0.9  # per hop


class Checkpoint(NamedTuple):
    weights: LaneArray
    covariance: LaneArray
    errors: Signal  # (TRIAL_HOPS,): a ring of the running filter's error power
    cross: LaneArray  # (groups,), scratch
    now: Scalars


def new_checkpoint(f: Kalman, used: bool = True) -> Checkpoint:
    groups = len(f.noise) * used
    return Checkpoint(
        lanes.zeros((groups, *f.weights.shape[1:]), lanes.COMPLEX),
        lanes.zeros((groups, *f.covariance.shape[1:]), lanes.REAL),
        np.zeros(TRIAL_HOPS),
        lanes.zeros(f.noise.shape, lanes.COMPLEX),
        scalars(held=False, prior=0.0, arrival=0.0, drift=0.0, benefit=0.0, chance=0.0),
    )


@kernel
def save(saved: Checkpoint, f: Kalman) -> None:
    lanes.copy(f.weights, saved.weights)
    lanes.copy(f.covariance, saved.covariance)
    saved.now[0].held, saved.now[0].prior = True, f.now[0].prior


@kernel
def refill(f: Kalman, signals: Signals, end: int, delay: float) -> None:
    """Rebuild the filter's history up to time `end`, for another `delay` (hops)."""
    hop = signals.stft.hop
    for back in range(f.weights.shape[2] // f.speakers, -1, -1):
        analyse(signals, end - back * hop, delay * hop, 0)
        history.push(f.history, signals.ref_spectra)


@kernel
def _compare(saved: Checkpoint, f: Kalman, mic: LaneArray, keep: float) -> tuple[float, float]:
    """Add a frame to `keep` times `cross`. Returns its error power, and the agreement so far."""
    now, (mics, groups) = saved.now[0], mic.shape
    left = chance = along = lanes.fill(0)
    for g in range(groups):
        cross = join(0, 0)
        for m in range(mics):
            heard = load(mic[m, g])
            echo = history.predict(saved.weights[g, m], history.recent(f.history, g))
            left += power(heard - echo)
            # Bins count alike, except where the microphone holds far more than this echo.
            size = sqrt(power(echo) + power(heard) * 0.25 + QUIET)
            cross += finder.phase(heard) * conj(echo) / size
        chance += power(cross)
        store(saved.cross[g], load(saved.cross[g]) * keep + cross + join(1e-9, 1e-9))
        along += lanes.real(load(saved.cross[g]))
    now.chance = now.chance * keep**2 + total(chance) / 2 + 1e-9
    return total(left) / mics, total(along) / math.sqrt(now.chance + 1)


@kernel
def is_expected(device: Checkpoint, f: Kalman, mic: LaneArray) -> bool:
    """Whether the frames up to this one hold a prior's echo, at the filter's present delay."""
    return _compare(device, f, mic, _EXPECTED_KEEP)[1] > _EXPECTED


@kernel
def fit(
    saved: Checkpoint, f: Kalman, signals: Signals, end: int, lag: float, reach: float
) -> tuple[float, float, bool]:
    """Try the path on the last frames, with its strongest arrival within `reach` hops of `lag`.

    Returns the delay that it needs in hops, its error power, and whether its phase agrees. The
    history is left at that delay.
    """
    hop, delay, left, agreement = signals.stft.hop, lag - saved.now[0].arrival, 0.0, 0.0
    for refine in (True, False):
        delay, left = max(delay, -1.0), 0.0
        refill(f, signals, end - TRIAL_HOPS * hop, delay)
        for back in range(TRIAL_HOPS - 1, -1, -1):
            analyse(signals, end - back * hop, delay * hop, 0)
            history.push(f.history, signals.ref_spectra)
            error, agreement = _compare(
                saved, f, signals.mic_spectra, 1.0 * (back < TRIAL_HOPS - 1)
            )
            left += error
        if refine:
            shift = finder.peak(signals.stft, saved.cross)[0] / hop
            delay += shift * (abs(shift) < reach)
    return delay, left, agreement > _RECOGNISED


@kernel
def wins(saved: Checkpoint, left: float) -> bool:
    """Whether an error power from `fit` beats the running filter's, which it then replaces."""
    running = 0.0
    for error in saved.errors:
        running += error
    if not left < _BETTER * running:
        return False
    for n in range(TRIAL_HOPS):
        saved.errors[n] = left / TRIAL_HOPS
    return True


@kernel
def restore(saved: Checkpoint, f: Kalman) -> None:
    lanes.copy(saved.weights, f.weights)
    lanes.copy(saved.covariance, f.covariance)
    f.now[0].prior = saved.now[0].prior
    kalman.settle(f)
