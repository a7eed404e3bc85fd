"""What the canceller and `identify` ask of an adaptive filter.

A filter is made as `Class(setup, **settings)`. Its settings are its keyword-only arguments, which
it checks itself. It sees a reference whose bulk delay has been taken out.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from echofold.audio.levels import Signal

if TYPE_CHECKING:
    from echofold.priors.prior import Prior


@dataclass(frozen=True)
class Setup:
    rate: int
    mics: int
    speakers: int
    taps: int  # of each impulse response, in samples; with a prior, the prior's
    prior: "Prior | None" = None  # already checked to fit


class Filter(Protocol):
    block: int  # samples that it takes at a time
    latency: int  # samples by which its output lags
    taps: int  # of `responses`

    def process(self, mic: Signal, ref: Signal) -> Signal:
        """The microphones less their echo estimate.

        `mic` (samples, mics) and `ref` (samples, speakers) are contiguous float32, finite, at any
        level, and a whole number of blocks long. So is the result, which must not depend on how
        many blocks come at once.
        """

    def responses(self) -> Signal:
        """The present estimate in true gain: (mics, speakers, taps)."""
