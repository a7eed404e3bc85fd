"""Feeds a filter whole blocks from audio that is cut anyhow."""

from collections.abc import Callable

import numpy as np

from echofold.audio.levels import Signal


class Blocks:
    """`process` gives as many samples as it takes, `block - 1` later than the filter does."""

    def __init__(
        self, process: Callable[[Signal, Signal], Signal], block: int, mics: int, speakers: int
    ) -> None:
        self._process, self._block = process, block
        self._mic, self._ref = (np.zeros((0, count), np.float32) for count in (mics, speakers))
        self._done = np.zeros((block - 1, mics), np.float32)

    def process(self, mic: Signal, ref: Signal) -> Signal:
        heard, played = np.concatenate((self._mic, mic)), np.concatenate((self._ref, ref))
        done, whole = self._done, len(heard) - len(heard) % self._block
        if whole:
            done = np.concatenate((done, self._process(heard[:whole], played[:whole])))
            heard, played = heard[whole:], played[whole:]
        self._mic, self._ref, self._done = heard, played, done[len(mic) :]
        return done[: len(mic)]
