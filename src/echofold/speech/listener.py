"""Brings a canceller's output, at any rate, to an engine."""

from dataclasses import replace

import numpy as np
import soxr

from echofold.audio.levels import Signal
from echofold.speech.beams import RATE
from echofold.speech.chain import Chain, Sink
from echofold.transcripts.words import Word


class Listener:
    def __init__(
        self, chain: Chain, rate: int, interval_s: float | None, separated: Sink | None = None
    ) -> None:
        self._engine, self._playback = chain.new_engine(interval_s, separated), chain.playback
        self._channels, self._rate = chain.mics + chain.playback, rate
        self._resampler = None if rate == RATE else soxr.ResampleStream(rate, RATE, self._channels)
        self._samples = 0

    def hear(self, clean: Signal, played: Signal | None) -> list[Word]:
        """Take the cancelled microphones and, if it is to be transcribed, the playback in step."""
        self._samples += len(clean)
        if self._playback and played is not None:
            clean = np.column_stack([clean, played.mean(1)])
        if self._resampler:
            clean = self._resampler.resample_chunk(np.ascontiguousarray(clean))
        return self._within(self._engine.feed(clean))

    def finish(self) -> list[Word]:
        words = []
        if self._resampler:
            nothing = np.zeros((0, self._channels), np.float32)
            words = self._engine.feed(self._resampler.resample_chunk(nothing, last=True))
        return self._within(words + self._engine.finish())

    def _within(self, words: list[Word]) -> list[Word]:
        """An engine pads the last frame, but no word may end after the audio does."""
        now_s = self._samples / self._rate
        return [replace(w, start=min(w.start, now_s), end=min(w.end, now_s)) for w in words]
