"""One real gain on the whole echo path, for volume steps and a loudspeaker's compressor.

Every bin is evidence for it, so it can move within a frame while the weights stay sure of the path.
"""

from echofold.compiled.kernels import Scalars, kernel, scalars

_TRUST = 0.85  # overlapping frames and neighbouring bins repeat one another's evidence
_WALK = 1.2e-5  # variance per hop of playback, on a steady device
_RESTLESS = 3.9  # a device whose gain has been moving is expected to move this much more
_RESTLESS_RATE = 0.055  # per hop
_SURPRISE = 23.0  # squared standard deviations past which an error is taken for a step
_RETURN = 0.0057  # per hop: how fast a dip is written off, as the weights take it over
_KEPT = 0.7  # the share of a dip that the weights take over; the rest is expected to come back


def new_volume() -> Scalars:
    """The path's gain is `1 + excess`."""
    return scalars(excess=0.0, variance=0.0, moves=0.0)


@kernel
def correct(volume: Scalars, pull: float, weight: float, activity: float) -> float:
    """One frame's evidence: the gain is off by `pull / weight`. Returns the step taken."""
    now = volume[0]
    precision, pull = weight * _TRUST + 1e-9, pull * _TRUST
    variance = now.variance + _WALK * activity + now.moves * _RESTLESS
    variance = min(max(variance, (pull**2 / precision - _SURPRISE) / precision), 1.0)
    variance /= 1 + variance * precision
    step = variance * pull
    now.moves += (step**2 + 1e-12 - now.moves) * _RESTLESS_RATE * activity
    now.variance = variance * (1 - _RETURN) ** 2
    now.excess += step
    return float(step)


@kernel
def hand_over(volume: Scalars, hops: int) -> float:
    """Give up part of the excess, and return the factor that moves it into the weights."""
    now = volume[0]
    if now.excess > 0:  # left here, it would multiply the filter's step size
        factor, now.excess = 1 + now.excess, 0.0
        return float(factor)
    part = now.excess * _RETURN * hops
    now.excess -= part
    return float(1 + part * _KEPT)
