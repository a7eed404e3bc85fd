"""A streaming resampler with a fixed delay of 2 ms, for playback on its way to the canceller.

soxr holds back tens of milliseconds, in bursts. Playback that reached the canceller so late would
come after its own echo.
"""

import functools
import math

import numpy as np

from echofold.audio.levels import Signal
from echofold.compiled.kernels import entry

_HALF_WIDTH = 32  # samples of the lower rate
_KAISER_BETA = 6.0  # aliases stay 60 dB down
_CUTOFF = 0.95  # of the lower Nyquist frequency, which puts the stop band at that frequency
_MOST_PHASES = 1024  # past this, rounding the phase costs less than -60 dB


class Resampler:
    """The output depends only on the input so far, never on how that was cut into blocks."""

    def __init__(self, rate: int, to_rate: int, channels: int) -> None:
        common = math.gcd(rate, to_rate)
        self._down, self._up = rate // common, to_rate // common
        self._table = _table(self._down, self._up)
        self._channels = channels
        # Output runs one input sample ahead, so that a caller who rounds down is never short.
        self._ahead = -(-self._up // self._down)
        self._reach = self._ahead * self._down // self._up + 1
        self.delay = self._table.shape[1] / 2 * self._up / self._down + self._ahead  # at `to_rate`
        self.reset()
        self.process(np.zeros((0, channels), np.float32))  # compiles
        self.reset()

    def reset(self) -> None:
        self._past = np.zeros((self._channels, self._table.shape[1] + self._reach), np.float32)
        self._position = -self._ahead * self._down  # of the next output, in input samples × `up`

    def process(self, block: Signal) -> Signal:
        """(samples, channels) float32 to the same at the new rate."""
        count = max(-((self._position - len(block) * self._up) // self._down), 0)
        out = np.empty((count, self._channels), np.float32)
        keep = self._past.shape[1]
        samples = np.concatenate([self._past, block.T], axis=1)
        origin = (keep - self._table.shape[1] + 1) * self._up
        _convolve(
            np.ascontiguousarray(samples),
            self._table,
            origin + self._position,
            self._down,
            self._up,
            out,
        )
        self._position += count * self._down - len(block) * self._up
        self._past = samples[:, -keep:].copy()
        return out


@functools.lru_cache(maxsize=16)
def _table(down: int, up: int) -> Signal:
    """Windowed sincs, (phases, taps)."""
    stretch, phases = max(down / up, 1), min(up, _MOST_PHASES)
    half = math.ceil(_HALF_WIDTH * stretch)
    time = np.arange(2 * half) - (half - 1) - np.arange(phases)[:, None] / phases
    window = np.i0(_KAISER_BETA * np.sqrt(np.maximum(1 - (time / half) ** 2, 0)))
    table = np.sinc(time * _CUTOFF / stretch) * window
    return np.asarray(table / table.sum(1, keepdims=True), np.float32)


@entry
def _convolve(
    samples: Signal, table: Signal, position: int, down: int, up: int, out: Signal
) -> None:
    for n in range(len(out)):
        first, phase = divmod(position + n * down, up)
        taps = table[phase * len(table) // up]
        for channel in range(len(samples)):
            window, value = samples[channel, first:], np.float32(0)
            for k in range(len(taps)):
                value += taps[k] * window[k]
            out[n, channel] = value
