"""The last good path, kept aside: after a jump in the delay it still fits, somewhere else."""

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


class Checkpoint(NamedTuple):
    weights: LaneArray
    covariance: LaneArray
    errors: Signal  # (TRIAL_HOPS,): a ring of the running filter's error power
    cross: LaneArray  # (groups,), scratch
    now: Scalars


def new_checkpoint(f: Kalman) -> Checkpoint:
    return Checkpoint(
        lanes.zeros(f.weights.shape, lanes.COMPLEX),
        lanes.zeros(f.covariance.shape, lanes.REAL),
        np.zeros(TRIAL_HOPS),
        lanes.zeros(f.noise.shape, lanes.COMPLEX),
        scalars(held=False, prior=0.0, arrival=0.0, drift=0.0, benefit=0.0),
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
def _trial(saved: Checkpoint, f: Kalman, signals: Signals, end: int, delay: float) -> float:
    """The saved path's error power over the last frames. Leaves its phase in `cross`."""
    hop, left = signals.stft.hop, 0.0
    mics, groups = signals.mic_spectra.shape
    refill(f, signals, end - TRIAL_HOPS * hop, delay)
    for g in range(groups):
        store(saved.cross[g], join(0, 0))
    for back in range(TRIAL_HOPS - 1, -1, -1):
        analyse(signals, end - back * hop, delay * hop, 0)
        history.push(f.history, signals.ref_spectra)
        for g in range(groups):
            for m in range(mics):
                heard = load(signals.mic_spectra[m, g])
                echo = history.predict(saved.weights[g, m], history.recent(f.history, g))
                left += total(power(heard - echo)) / mics
                # Bins count alike, except where the microphone holds far more than this echo.
                size = sqrt(power(echo) + power(heard) * 0.25 + QUIET)
                store(
                    saved.cross[g], load(saved.cross[g]) + finder.phase(heard) * conj(echo) / size
                )
    return left


@kernel
def restore(
    saved: Checkpoint, f: Kalman, signals: Signals, end: int, lag: float
) -> tuple[bool, float]:
    """Put the saved path back if it does better with its strongest arrival near `lag`.

    Returns whether it did, and the delay that it needs, in hops. The history is left at that delay.
    """
    delay, left = lag - saved.now[0].arrival, 0.0
    for refine in (True, False):
        delay = max(delay, -1.0)
        left = _trial(saved, f, signals, end, delay)
        if refine:
            delay += finder.peak(signals.stft, saved.cross)[0] / signals.stft.hop
    running = 0.0
    for error in saved.errors:
        running += error
    if not left < _BETTER * running:
        return False, delay
    lanes.copy(saved.weights, f.weights)
    lanes.copy(saved.covariance, f.covariance)
    f.now[0].prior = saved.now[0].prior
    kalman.settle(f)
    for n in range(TRIAL_HOPS):
        saved.errors[n] = left / TRIAL_HOPS
    return True, delay
