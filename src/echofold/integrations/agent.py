"""What the voice-agent adapters share: a canceller fed int16 frames that name their own format."""

from typing import Any

import numpy as np

from echofold.echo.canceller import Canceller

Pcm = bytes | bytearray | memoryview

_STALE_S = 0.5


class AgentLink:
    """Makes a new `canceller` whenever the microphone's or the playback's format changes."""

    def __init__(self, rate: int, ref_rate: int, mics: int, options: dict[str, Any]) -> None:
        self._options = options
        self.canceller = Canceller(rate, mics, 1, ref_rate, **options)

    def play(self, pcm: Pcm, rate: int, channels: int, cushion_s: float = 0.0) -> None:
        """`cushion_s` of silence goes ahead of a reply, so that its frames may be that late."""
        c = self.canceller
        c = self._fit(c.rate, c.mics, channels, rate)
        stats = c.stats
        if stats.starved and not stats.queued_s:
            c.play(np.zeros((round(cushion_s * rate), channels), np.int16))
        c.play(np.frombuffer(pcm, np.int16).reshape(-1, channels))

    def capture(self, pcm: Pcm, rate: int, channels: int) -> bytes:
        c = self.canceller
        c = self._fit(rate, channels, c.speakers, c.ref_rate)
        return c.capture(np.frombuffer(pcm, np.int16).reshape(-1, channels)).tobytes()

    def finish(self) -> None:
        """A reply has played out. If much is still queued, the microphone was off meanwhile."""
        if self.canceller.stats.queued_s > _STALE_S:
            self.canceller.interrupt()

    def _fit(self, rate: int, mics: int, speakers: int, ref_rate: int) -> Canceller:
        c = self.canceller
        if (c.rate, c.mics, c.speakers, c.ref_rate) != (rate, mics, speakers, ref_rate):
            self.canceller = Canceller(rate, mics, speakers, ref_rate, **self._options)
        return self.canceller
