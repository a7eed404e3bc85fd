"""The frames that the separator works in: 32 ms every 16 ms, and 64 bands of them.

Shape letters: t frames, f bins, k bands, m microphones.
"""

import numpy as np
from scipy import fft

from echofold.audio.levels import Signal
from echofold.speech.beams import FRAME, RATE

HOP = FRAME // 2
FRAME_S = HOP / RATE
BINS = FRAME // 2  # the one at 8 kHz is dropped
WIDTHS = np.repeat([1, 2, 4, 9], 16)  # of the bands, in bins
EDGES = np.concatenate([[0], WIDTHS.cumsum()])
BANDS = len(WIDTHS)
_WINDOW = np.sin(np.pi * np.arange(FRAME) / FRAME).astype(np.float32)


def analyse(audio: Signal) -> Signal:
    """(samples, m) to (t, f, m), for every whole frame."""
    frames = np.lib.stride_tricks.sliding_window_view(np.ascontiguousarray(audio.T), FRAME, 1)
    spectra = fft.rfft(frames[:, ::HOP] * _WINDOW)[..., :BINS]
    return np.ascontiguousarray(spectra.transpose(1, 2, 0))


def synthesise(spectra: Signal) -> Signal:
    """(t, f, m) to ((t - 1) × HOP, m): the samples that two frames cover."""
    frames = fft.irfft(spectra, FRAME, axis=1) * _WINDOW[:, None]
    return (frames[:-1, HOP:] + frames[1:, :HOP]).reshape(-1, spectra.shape[2])


def power(spectra: Signal) -> Signal:
    return spectra.real**2 + spectra.imag**2
