"""The stream of the default filter, which is the engine alone."""

from typing import Protocol

from echofold.audio.levels import Signal
from echofold.echo import engine, stats
from echofold.echo.options import Options


class Stream(Protocol):
    """What a `Canceller` runs."""

    latency: int

    @property
    def engine(self) -> engine.Engine | None:
        """The one whose output is the stream's, if any is."""

    def run(self, mic: Signal, ref: Signal, out: Signal, /) -> bool:
        """As `engine.bind` gives it."""

    def silence(self) -> Signal:
        """A sample of each microphone at rest."""

    def place(self) -> stats.Place | None: ...

    def health(self) -> stats.Health: ...

    def paths(self) -> tuple[float, Signal] | None:
        """The delay of tap 0 in samples, and the responses (mics, speakers, taps)."""


class FusedStream:
    def __init__(self, options: Options, early: float) -> None:
        self.engine, self._taps = options.new_engine(early), options.setup.taps
        self.run, self.latency = engine.bind(self.engine), engine.latency(self.engine)

    def silence(self) -> Signal:
        return self.engine.signals.mic.offset

    def place(self) -> stats.Place | None:
        return stats.place(self.engine)

    def health(self) -> stats.Health:
        now = self.engine.now[0]
        return stats.Health(now["mic_power"], now["clean_power"], bool(now["clipping"]))

    def paths(self) -> tuple[float, Signal] | None:
        return stats.paths(self.engine, self._taps)
