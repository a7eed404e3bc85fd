"""Chooses the bulk delay for a filter. A move disturbs it, so the delay moves only when it must."""

import numpy as np

from echofold.echo.options import Options
from echofold.echo.stats import Place
from echofold.filters.protocol import Filter

STEP_S = 0.064  # between decisions

_JUMP_S = 2e-4  # in one step: more is no drift
_WHOLE = 0.15  # samples: buffers slip by whole ones, so a jump this near to one is taken for it
_STRONG = 0.1  # of a prior's peak power: the strongest arrival may be at any such tap


class Placer:
    """`delay` is in samples, and None until the echo has been found."""

    def __init__(self, adaptive: Filter, options: Options, least_delay: float) -> None:
        self.delay: float | None = None
        self._least, self._jump = least_delay, _JUMP_S * options.rate
        self._earliest, self._best, self._latest = _window(adaptive, options)
        self._last: Place | None = None
        self._following = False
        # Where a prior fits with no delay, the clocks are one, and what looks like drift is motion.
        self._pinned = options.setup.prior is not None
        self._free = not self._pinned and least_delay == 0  # a stream needs room for negative drift

    def update(self, place: Place | None) -> float:
        """Returns how much of the change in `delay` is drift, and so must be spread over time."""
        if place is None:
            return 0.0
        last, self._last = self._last or place, place
        delay, drifted = self.delay or 0.0, place.clock - last.clock
        drifted *= self._following and abs(drifted) < self._jump
        drifted = max(drifted, self._least - delay)
        delay += drifted
        if self.delay is None and self._free:
            delay = max(round(place.strongest - self._best), self._least)
        if not self._fits(place, delay):  # after a jump, the path that was learned still holds
            jump = place.strongest - last.strongest
            jump = round(jump) if abs(jump - round(jump)) < _WHOLE else jump
            delay, self._pinned = delay + jump, False
        if not self._fits(place, delay):
            delay = place.strongest - self._best
            delay = round(delay) if isinstance(self._best, int) else delay
        self.delay = max(delay, self._least)
        self._following |= place.drifts and not self._pinned  # until then, nothing is resampled
        return drifted

    def _fits(self, place: Place, delay: float) -> bool:
        return self._earliest <= place.strongest - delay <= self._latest


def _window(adaptive: Filter, options: Options) -> tuple[float, float, float]:
    """The earliest, the best and the latest tap for the strongest arrival."""
    if (prior := options.setup.prior) is not None:
        spread = prior.spread()
        power = np.sum(prior.mean**2, (0, 1)) + np.einsum("kmst,kmst->t", spread, spread)
        strong = np.flatnonzero(power >= _STRONG * power.max())
        return strong[0] - 1, float(power.argmax()), strong[-1] + 1
    if adaptive.latency:  # on frames, a path is modelled best where it falls on one of them
        best = adaptive.block * options.identifying  # the frame ahead holds little echo
        return best - adaptive.block // 4, best, best + adaptive.block // 4
    return -1, adaptive.taps // 10, adaptive.taps // 3
