"""Fixed beams as a stream of audio."""

import numpy as np
from scipy import fft

from echofold.audio.blocks import as_block, check_finite, wrong_channels
from echofold.audio.levels import Signal
from echofold.speech.beams import Beams


class Beamformer:
    """Turns 16 kHz microphone blocks into one channel a beam, `latency` samples late."""

    def __init__(self, beams: Beams) -> None:
        self.names = beams.names
        taps = fft.irfft(beams.weights, axis=1)
        self.latency = taps.shape[1] // 2
        window = np.minimum(2 * np.hanning(taps.shape[1] + 1)[:-1], 1)[:, None]
        self._size = 4 * taps.shape[1]
        filters = fft.rfft(np.roll(taps, self.latency, axis=1) * window, self._size, axis=1)
        self._filters = filters.transpose(1, 0, 2).astype(np.complex64)  # (bins, beams, mics)
        self._past = np.zeros((taps.shape[1], taps.shape[2]), np.float32)

    def process(self, mic: Signal) -> Signal:
        """(samples, mics) to (samples, beams), by overlap-save."""
        block, (kept, mics) = as_block("mic", mic), self._past.shape
        if block.shape[1] != mics:
            raise wrong_channels("mic", block, f"these beams are for {mics} microphones")
        check_finite("mic", block)
        if not len(block):
            return np.zeros((0, len(self.names)), np.float32)
        step = self._size - kept
        joined = np.concatenate([self._past, block, np.zeros((-len(block) % step, mics), "f")])
        self._past = joined[len(block) : len(block) + kept].copy()
        frames = np.lib.stride_tricks.sliding_window_view(joined, self._size, axis=0)[::step]
        out = fft.irfft(self._filters @ fft.rfft(frames).T, axis=0)[kept:]  # (step, beams, frames)
        return out.transpose(2, 0, 1).reshape(-1, len(self.names))[: len(block)]
