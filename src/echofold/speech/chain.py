"""The choices that `transcribe` and `Transcriber` share, checked once."""

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from echofold import defaults
from echofold.audio.blocks import wrong_channels
from echofold.audio.geometry import PRESETS, Array, load_geometry
from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.extras import optional
from echofold.transcripts.words import Word

ENGINES = ("pretrained", "whisper", "transducer")  # the first two are one
NO_CANCELLER = "none"
INTERVAL_S = 1.0  # between live captions; a call to whisper-base takes about 0.7 s of one core

File = str | os.PathLike[str]
Sink = Callable[[Signal], None]


def cancelling_for(array: bool, given: dict[str, Any]) -> dict[str, Any]:
    """Beams need the canceller to be linear. One microphone has only the suppressor."""
    own = {"suppress": not array, "tail_s": defaults.ARRAY_TAIL_S if array else defaults.TAIL_S}
    return own | {name: value for name, value in given.items() if value is not None}


class Engine(Protocol):
    def feed(self, block: Signal) -> list[Word]:
        """Echo-cancelled 16 kHz microphones, (samples, mics), to the words that are settled."""

    def finish(self) -> list[Word]:
        """The rest of the words."""


@dataclass
class Chain:
    array: Array | None = None
    engine: str = ENGINES[0]
    model: File | None = None
    language: str | None = None
    separator: File | None = None
    playback: bool = False
    engine_options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.geometry = None if self.array is None else load_geometry(self.array)
        self.mics = self.geometry.channels if self.geometry else 1
        if self.engine not in ENGINES:
            raise EchofoldError(f"engine must be one of {', '.join(ENGINES)}, not {self.engine!r}")
        if self.geometry and self.playback:
            raise EchofoldError(
                "the playback is transcribed only with one microphone: with an array, "
                "other is the partner"
            )
        if not self.geometry and (self.separator or self.engine == "transducer"):
            raise EchofoldError("a separator or a transducer needs an array")
        if self.engine == "transducer" and (self.language or self.separator):
            raise EchofoldError("the transducer engine takes no language and no separator")
        if self.engine != "transducer" and self.engine_options:
            raise EchofoldError(f"the {self.engine} engine takes no {min(self.engine_options)}")

    def cancelling(self, given: dict[str, Any]) -> dict[str, Any]:
        """The canceller's keywords: those of `given` that are not None, over this chain's own."""
        return cancelling_for(self.geometry is not None, given)

    def check(self, name: str, block: Signal) -> None:
        if self.geometry:
            self.geometry.check(name, block)
        elif block.shape[1] != 1:
            arrays = ", ".join(PRESETS)
            raise wrong_channels(name, block, f"no array is named ({arrays} or a geometry file)")

    def new_engine(self, interval_s: float | None, separated: Sink | None = None) -> Engine:
        optional("torch", "transcribe", "transcribing")
        if self.engine == "transducer":
            if separated:
                raise EchofoldError("the transducer engine separates no audio")
            transducer = importlib.import_module("echofold.speech.transducer.engine")
            return transducer.TransducerEngine(self.model, self.geometry, **self.engine_options)
        from echofold.speech.pretrained import PretrainedEngine
        from echofold.speech.recognisers.models import DEFAULT_MODEL

        return PretrainedEngine(
            os.fspath(self.model or DEFAULT_MODEL),
            self.geometry,
            language=self.language and self.language.lower(),
            separator=Path(self.separator) if self.separator else None,
            playback=self.playback,
            interval_s=interval_s,
            separated=separated,
        )
