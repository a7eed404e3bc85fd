"""Follows the drift between the two clocks: a Kalman filter on the delay and its rate of change.

It counts in hops, so that it behaves alike at every sample rate.
"""

import math

from echofold.audio.stft import OVERLAP
from echofold.compiled.kernels import Scalars, kernel, scalars

_FIRST_DRIFT = 1.5e-4  # the standard deviation of an unknown drift
_LARGEST_DRIFT = 6e-4
_DELAY_WALK_HOPS = 3.1e-5  # standard deviations per hop of playback
_DRIFT_WALK = 1.6e-7
_TRUST = 0.089  # overlapping frames and neighbouring bins repeat one another's evidence
_FINEST_HOPS = 3e-4  # no frame measures the delay better: the filter's own error shows as timing
_LARGEST_STEP_HOPS = (
    8e-4  # anything quicker is a jump or a new path, and is not the clock's to follow
)
_CHANGE_DOUBT = 59.0  # how much a changing path discounts the evidence
_SETTLING = 0.38  # the filter absorbs part of each error, so the drift is less sure than it seems


def new_clock() -> Scalars:
    """`delay` is in hops and `drift` in hops per hop; the rest is their covariance."""
    return scalars(delay=0.0, drift=0.0, delay_variance=0.0, covariance=0.0, drift_variance=0.0)


@kernel
def restart(clock: Scalars, delay: float, drift: float) -> None:
    now = clock[0]
    now.delay, now.drift = delay, drift
    now.delay_variance, now.covariance, now.drift_variance = 0.0, 0.0, _FIRST_DRIFT**2


@kernel
def correct(clock: Scalars, late: float, weight: float, change: float, activity: float) -> None:
    """One frame's evidence: the echo lags its estimate by `late / weight` radians per bin."""
    now = clock[0]
    now.delay_variance += (2 * now.covariance + now.drift_variance + _DELAY_WALK_HOPS**2) * activity
    now.covariance += now.drift_variance * activity
    now.drift_variance += _DRIFT_WALK**2 * activity

    radians = 2 * math.pi / OVERLAP  # per bin, for a hop of delay
    precision, pull = weight * radians**2 * _TRUST, late * radians * _TRUST
    discount = (1 + precision * _FINEST_HOPS**2) * (1 + change * _CHANGE_DOUBT)
    shrink = 1 / (1 + precision / discount * now.delay_variance)
    pull *= shrink / discount
    pull /= max(1.0, abs(pull * now.delay_variance) / _LARGEST_STEP_HOPS)

    now.delay += pull * now.delay_variance
    now.drift = min(max(now.drift + pull * now.covariance, -_LARGEST_DRIFT), _LARGEST_DRIFT)
    now.drift_variance -= now.covariance**2 * precision / discount * shrink * _SETTLING
    now.covariance *= shrink
    now.delay_variance *= shrink
