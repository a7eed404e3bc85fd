"""A whole recording that can be read at any place, in flat memory."""

import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Self

import numpy as np
import soxr

from echofold.audio.levels import Signal

BLOCK_SAMPLES = 1 << 15
_IN_MEMORY_BYTES = 4 << 20  # a longer track goes to a temporary file


class Track:
    """Float32 audio, (samples, channels). Before its start and after its end it is silent."""

    def __init__(self, fetch: Callable[[int, int], Signal], samples: int, rate: int) -> None:
        self._fetch, self.samples, self.rate = fetch, samples, rate
        opening = fetch(0, min(samples, rate))
        self.channels: int = opening.shape[1]
        # Silence is the DC offset: zero would be a step away from it.
        self.silence = (opening.sum(0, np.float64) / max(len(opening), 1)).astype(np.float32)

    @classmethod
    def of_array(cls, audio: Signal, rate: int) -> Self:
        return cls(lambda start, stop: audio[start:stop], len(audio), rate)

    @classmethod
    def of_blocks(cls, blocks: Iterable[Signal], channels: int, rate: int) -> Self:
        spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115  # lives with `fetch`
        stride = 4 * channels

        def fetch(start: int, stop: int) -> Signal:
            spool.seek(start * stride)
            return np.frombuffer(spool.read((stop - start) * stride), np.float32).reshape(
                -1, channels
            )

        weakref.finalize(fetch, spool.close)
        for block in blocks:
            spool.write(np.asarray(block, np.float32).tobytes())
        return cls(fetch, spool.tell() // stride, rate)

    def read(self, start: int, stop: int) -> Signal:
        if 0 <= start <= stop <= self.samples:
            return self._fetch(start, stop)
        audio = np.tile(self.silence, (stop - start, 1))
        first, last = max(start, 0), min(stop, self.samples)
        if first < last:
            audio[first - start : last - start] = self._fetch(first, last)
        return audio

    def blocks(self) -> Iterator[Signal]:
        for start, stop in spans(0, self.samples):
            yield self.read(start, stop)

    def select(self, channels: list[int]) -> "Track":
        return Track(
            lambda start, stop: self._fetch(start, stop).take(channels, 1), self.samples, self.rate
        )

    def beside(self, other: "Track") -> "Track":
        """The channels of both."""
        return Track(
            lambda *at: np.hstack((self.read(*at), other.read(*at))), self.samples, self.rate
        )

    def mixed(self, weights: Signal) -> "Track":
        return Track(
            lambda start, stop: self._fetch(start, stop) @ weights, self.samples, self.rate
        )

    def resampled(self, rate: int) -> "Track":
        if rate == self.rate:
            return self
        centred = (block - self.silence for block in self.blocks())
        return Track.of_blocks(
            resample(centred, self.channels, self.rate, rate), self.channels, rate
        )


def spans(start: int, stop: int, step: int = BLOCK_SAMPLES) -> Iterator[tuple[int, int]]:
    return ((at, min(at + step, stop)) for at in range(start, stop, step))


def resample(blocks: Iterable[Signal], channels: int, rate: int, to_rate: int) -> Iterator[Signal]:
    stream = soxr.ResampleStream(rate, to_rate, channels)
    yield from map(stream.resample_chunk, blocks)
    yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True)
