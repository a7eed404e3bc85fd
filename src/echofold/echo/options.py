"""The options that the stream and the whole-recording canceller share, checked once."""

import os
from dataclasses import dataclass
from pathlib import Path

from echofold import defaults
from echofold.audio.blocks import RATES_HZ, number, whole_number
from echofold.echo import engine
from echofold.echo.suppressor import weights as weights_file
from echofold.errors import EchofoldError

METHODS = ("kalman",)
MOST_MICS, MOST_SPEAKERS = 16, 8
REF_RATES_HZ = (8000, 192000)
TAILS_S = (0.02, 2.0)
STRENGTHS = (0.0, 10.0)

File = str | os.PathLike[str]


@dataclass
class Options:
    rate: int
    mics: int
    speakers: int
    ref_rate: int
    method: str = defaults.METHOD
    suppress: bool = True
    prior: object = None
    tail_s: float = defaults.TAIL_S
    strength: float = defaults.STRENGTH
    weights: File | None = None

    def __post_init__(self) -> None:
        self.rate = whole_number("the microphone's rate", self.rate, *RATES_HZ)
        self.ref_rate = whole_number("the reference's rate", self.ref_rate, *REF_RATES_HZ)
        self.mics = whole_number("the number of microphones", self.mics, 1, MOST_MICS)
        self.speakers = whole_number("the number of loudspeakers", self.speakers, 1, MOST_SPEAKERS)
        self.tail_s = number("the tail in seconds", self.tail_s, *TAILS_S)
        self.strength = number("strength", self.strength, *STRENGTHS)
        if self.method not in METHODS:
            raise EchofoldError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        if self.prior is not None:
            raise EchofoldError(f"the {self.method} method takes no prior")
        self._network = None
        if self.suppress:
            own = self.weights
            self._network = weights_file.load(Path(own)) if own else weights_file.shipped()

    def new_engine(self) -> engine.Engine:
        return engine.new_engine(
            self.rate, self.mics, self.speakers, self.tail_s, self._network, self.strength
        )
