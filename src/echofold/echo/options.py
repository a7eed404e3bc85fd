"""The options that the stream and the whole-recording canceller share, checked once."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from echofold import defaults
from echofold.audio.blocks import RATES_HZ, number, whole_number
from echofold.echo import engine
from echofold.echo.signals import LONGEST_DELAY_S
from echofold.echo.suppressor import weights as weights_file
from echofold.errors import EchofoldError
from echofold.filters import methods
from echofold.filters.protocol import Filter, Setup
from echofold.priors.prior import Prior, load_prior

MOST_MICS, MOST_SPEAKERS = 16, 8
REF_RATES_HZ = (8000, 192000)
TAILS_S = (0.02, 2.0)
STRENGTHS = (0.0, 10.0)
_SCOUT_TAIL_S = 0.08  # enough to lock and to follow the clock

File = str | os.PathLike[str]
PriorSource = Prior | File | None


@dataclass
class Options:
    rate: int
    mics: int
    speakers: int
    ref_rate: int
    method: str = defaults.METHOD
    suppress: bool = True
    prior: PriorSource = None
    tail_s: float = defaults.TAIL_S
    strength: float = defaults.STRENGTH
    weights: File | None = None
    delay_s: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # the method's own, and `taps`
    role: int = engine.CANCELS
    identifying: bool = False  # the whole response matters, not only its echo

    def __post_init__(self) -> None:
        self.rate = whole_number("the microphone's rate", self.rate, *RATES_HZ)
        self.ref_rate = whole_number("the reference's rate", self.ref_rate, *REF_RATES_HZ)
        self.mics = whole_number("the number of microphones", self.mics, 1, MOST_MICS)
        self.speakers = whole_number("the number of loudspeakers", self.speakers, 1, MOST_SPEAKERS)
        self.tail_s = number("the tail in seconds", self.tail_s, *TAILS_S)
        self.strength = number("strength", self.strength, *STRENGTHS)
        self._settings = {name: value for name, value in self.settings.items() if name != "taps"}
        methods.check(self.method, self.prior is not None, self.settings)
        self.fused = methods.METHODS[self.method].home is None
        if self.delay_s is not None:
            self.delay_s = number("delay_s", self.delay_s, 0, LONGEST_DELAY_S)
            if self.fused:
                raise EchofoldError(
                    f"the {self.method} method finds the delay, and takes no delay_s"
                )
        self.setup = self._setup()
        self._network = None
        if self.suppress:
            own = self.weights
            self._network = weights_file.load(Path(own)) if own else weights_file.shipped()

    def new_engine(self, early: float = 0.0) -> engine.Engine:
        shape = self.rate, self.mics, self.speakers
        return engine.new_engine(
            *shape, self.tail_s, self._network, self.strength, self.role, self.setup.prior, early
        )

    def new_filter(self) -> Filter:
        return methods.new_filter(self.method, self.setup, self._settings)

    def second_stage(self) -> "Options":
        """Of the default chain, when it suppresses what another filter leaves."""
        return replace(
            self, method=defaults.METHOD, prior=None, delay_s=None, settings={}, role=engine.ADOPTS
        )

    def scout(self) -> "Options":
        """Of the default chain, when it finds the delay for another filter in a mix of the mics."""
        layout = self.rate, 1, self.speakers, self.rate
        return Options(*layout, suppress=False, tail_s=_SCOUT_TAIL_S, role=engine.SCOUTS)

    def _setup(self) -> Setup:
        prior = load_prior(self.prior) if isinstance(self.prior, str | os.PathLike) else self.prior
        if not isinstance(prior, Prior | None):
            raise EchofoldError(f"prior must be a Prior or its file, not {type(prior).__name__}")
        taps = self.settings.get("taps")
        if taps is not None:
            taps = whole_number("taps", taps, 1, round(TAILS_S[1] * self.rate))
            self.tail_s = max(taps / self.rate, TAILS_S[0])
        if prior is not None:
            prior.check_fits(self.rate, self.mics, self.speakers)
        if prior is not None and not self.fused:
            if taps not in (None, prior.shape[2]):
                raise EchofoldError(f"the prior has {prior.shape[2]} taps, but taps={taps}")
            taps = prior.shape[2]
        elif taps is None and np.ndim(self.settings.get("mean", 0)) == 3:
            taps = np.shape(self.settings["mean"])[2]
        taps = taps or round(self.tail_s * self.rate)
        return Setup(self.rate, self.mics, self.speakers, taps, prior)
