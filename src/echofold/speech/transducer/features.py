"""The log-mel spectrum of each beam, block by block, and the form in which the network gets it."""

import functools

import numpy as np
from scipy import fft, signal

from echofold.audio.levels import Signal
from echofold.speech.transducer.sizes import HOP, MELS, RATE, WINDOW

FFT = 512
_LOWEST_HZ = 60
_FLOOR = 1e-11  # a band's power, under that of 24-bit rounding
_KEEP = np.exp(-HOP / RATE / 3)  # the usual spectrum forgets in 3 s
_SPREAD = 2.5  # of a log-mel about the usual one; the beams differ by about 1
_WINDOW = np.hanning(WINDOW + 2)[1:-1].astype(np.float32)


class Features:
    """The first beam less its usual spectrum, and each other beam less the first.

    Raw log-mels differ far more by level than by direction, and a small model then spends most of
    its training on that. Digital silence gives zeros.
    """

    def __init__(self, weights: Signal) -> None:
        self._log_mels = LogMels(weights)
        self._sums = np.zeros((1, MELS + 1))  # running ones, of each mel and of their weight

    def feed(self, block: Signal) -> Signal:
        """As `LogMels.feed`."""
        frames = self._log_mels.feed(block)
        first = frames[:, 0].copy()
        frames -= first[:, None]
        if (sounding := first.max(1) > np.log(2 * _FLOOR)).any():
            terms = np.pad(first[sounding], ((0, 0), (0, 1)), constant_values=1)
            sums, self._sums = signal.lfilter([1], [1, -_KEEP], terms, 0, self._sums)
            frames[sounding, 0] = (first[sounding] - sums[:, :-1] / sums[:, -1:]) / _SPREAD
        return frames


class LogMels:
    """`weights` (beams, bins, mics) are those of `speech.beams`."""

    def __init__(self, weights: Signal) -> None:
        self._weights = np.ascontiguousarray(weights.transpose(1, 2, 0), np.complex64)
        self._held = np.zeros((weights.shape[2], 0), np.float32)

    def feed(self, block: Signal) -> Signal:
        """(samples, mics) to the frames that they complete, (frames, beams, mels)."""
        audio = np.concatenate([self._held, block.T], axis=1, dtype=np.float32)
        count, (bins, _, beams) = max((audio.shape[1] - WINDOW) // HOP + 1, 0), self._weights.shape
        self._held = audio[:, count * HOP :].copy()
        if not count:
            return np.zeros((0, beams, MELS), np.float32)
        frames = np.lib.stride_tricks.sliding_window_view(audio, WINDOW, axis=1)[:, ::HOP]
        spectra = np.ascontiguousarray(fft.rfft(frames * _WINDOW, FFT).T) @ self._weights
        powers = (spectra.real**2 + spectra.imag**2).reshape(bins, -1)
        return np.log(powers.T @ mel_bands() + np.float32(_FLOOR)).reshape(count, beams, MELS)


@functools.cache
def mel_bands() -> Signal:
    """(bins, mels): triangles, evenly spaced on the mel scale."""
    mels = np.log1p(fft.rfftfreq(FFT, 1 / RATE) / 700)
    edges, step = np.linspace(np.log1p(_LOWEST_HZ / 700), mels[-1], MELS + 2, retstep=True)
    return np.maximum(1 - np.abs(mels[:, None] - edges[1:-1]) / step, 0).astype(np.float32)
