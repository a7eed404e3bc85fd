"""The default engine: a separator, and then a pretrained recogniser for each talker."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from echofold.audio.geometry import Geometry
from echofold.audio.levels import Signal
from echofold.speech.detector import Detector
from echofold.speech.doubles import Doubles
from echofold.speech.frames import HOP
from echofold.speech.recognisers.models import load_recogniser
from echofold.speech.scribe import Scribe
from echofold.speech.separator import Separator
from echofold.transcripts.words import SPEAKERS, Word

_LIVE_STEP, _RECORDED_STEP = 16, 256  # frames of 16 ms


class PretrainedEngine:
    """With no geometry, a block is the local talker and, with `playback`, the playback beside it.

    `separated` is given the two talkers' audio, (samples, 2), as it is made.
    """

    def __init__(
        self,
        model: str,
        geometry: Geometry | None,
        *,
        language: str | None = None,
        separator: Path | None = None,
        playback: bool = False,
        interval_s: float | None = None,
        separated: Callable[[Signal], None] | None = None,
    ) -> None:
        step = _RECORDED_STEP if interval_s is None else _LIVE_STEP
        channels = geometry.channels if geometry else 1 + playback
        self._front = Separator(geometry, separator, step=step) if geometry else Detector(channels)
        recognise = load_recogniser(model, language)
        self._scribes = [Scribe(speaker, recognise, interval_s) for speaker in SPEAKERS]
        self._doubles = Doubles() if playback else None
        self._separated = separated
        self._waiting = [np.zeros((0, channels), np.float32)]
        self._taken, self._given = 0, -self._front.latency

    def feed(self, block: Signal) -> list[Word]:
        """Echo-cancelled 16 kHz audio, (samples, channels), to the words that are now settled."""
        step = self._front.step_samples
        held, self._taken = self._taken % step, self._taken + len(block)
        if held + len(block) < step:
            self._waiting.append(block.copy())
            return []
        joined = np.concatenate([*self._waiting, block])
        whole = len(joined) // step * step
        self._waiting = [joined[whole:].copy()]
        words = [
            word for at in range(0, whole, step) for word in self._step(joined[at : at + step])
        ]
        return self._released(words + [w for scribe in self._scribes for w in scribe.caption()])

    def finish(self) -> list[Word]:
        rest = np.concatenate(self._waiting)
        padding = self._front.latency + -(len(rest) + self._front.latency) % (2 * HOP)
        words = self._step(np.pad(rest, ((0, padding), (0, 0)))) if len(rest) + padding else []
        words += [word for scribe in self._scribes for word in scribe.finish()]
        return self._released(words, final=True)

    def _step(self, block: Signal) -> list[Word]:
        audio, speech = self._front.process(block)
        early = max(-self._given, 0)
        audio, speech = audio[early:], speech[early // HOP :]
        if self._separated:
            self._separated(audio[: self._taken - self._given - early])
        self._given += len(block)
        return [
            word
            for talker, scribe in enumerate(self._scribes)
            for word in scribe.feed(audio[:, talker], speech[:, talker])
        ]

    def _released(self, words: list[Word], final: bool = False) -> list[Word]:
        if self._doubles:
            own_s, played_s = (np.inf if final else scribe.settled_s for scribe in self._scribes)
            words = self._doubles.remove(words, own_s, played_s)
        return sorted(words, key=lambda word: word.start)
