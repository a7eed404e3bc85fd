"""Trying the saved path at a lag."""

import numba
import pytest
from support import echo_of, linear, white

from echofold.echo import checkpoint


@numba.njit
def fitted_delay(saved, f, signals, end, lag, reach):
    return checkpoint.fit(saved, f, signals, end, lag, reach)[0]


def test_a_fit_corrects_its_lag_only_within_its_reach():
    """With no such bound, a clipped voice once moved the filter by a pitch period."""
    ref = white(4)
    mic = echo_of(ref, delay_s=0.1)
    canceller = linear(mic, ref)
    canceller.process(mic, ref)
    engine = canceller._stream.engine
    saved, delay = engine.tracker.saved, engine.tracker.clock["delay"][0]
    period = 100 / engine.signals.stft.hop
    lag = delay + saved.now["arrival"][0] + period

    far, near = (
        fitted_delay(saved, engine.filter, engine.signals, len(mic), lag, reach)
        for reach in (2.0, 0.05)
    )
    assert far == pytest.approx(delay, abs=0.01)
    assert near == pytest.approx(delay + period)
