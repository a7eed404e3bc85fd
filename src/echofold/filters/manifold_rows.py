"""The reference through every filter of a decoder's last layer, by partitioned convolution.

That layer is linear, so X f(z) and X V are products with these signals, and X is never formed.
"""

import numpy as np
from scipy import fft

from echofold.audio.levels import Signal
from echofold.filters.past import Past
from echofold.priors import spectra


class Bank:
    """`filters` is (mics, speakers, width, taps). Either of its first two axes may be 1 for all."""

    def __init__(self, filters: Signal, speakers: int, block: int, *, summed: bool) -> None:
        self._block, self._summed, self._past = block, summed, Past(block, speakers)
        self._mics, _, self._width, taps = filters.shape
        self._partitions = -(-taps // block)
        # (1 or speakers, bins, partitions, mics × width), with the oldest partition first
        frames = spectra.frames(filters, block)[..., ::-1, :].transpose(1, 4, 3, 0, 2)
        frames = frames.reshape(*frames.shape[:3], -1)
        if summed:
            frames = np.broadcast_to(frames, (speakers, *frames.shape[1:])).swapaxes(0, 1)
            frames = frames.reshape(1, block + 1, speakers * self._partitions, frames.shape[-1])
        self._spectra = np.ascontiguousarray(frames)
        self._played = np.zeros((speakers, block + 1, self._partitions - 1), np.complex64)

    def process(self, ref: Signal) -> Signal:
        """(samples, speakers) to (blocks, mics, speakers or 1 if summed, block, width)."""
        block, windows = self._block, np.lib.stride_tricks.sliding_window_view
        blocks = len(ref) // block
        newest = fft.rfft(windows(self._past.before(ref), 2 * block, 0)[::block]).transpose(1, 2, 0)
        played = np.concatenate([self._played, newest], axis=2)
        self._played = played[..., blocks:]
        recent = windows(played, self._partitions, 2)  # (speakers, bins, blocks, partitions)
        if self._summed:
            recent = recent.transpose(1, 2, 0, 3).reshape(1, block + 1, blocks, -1)
        heard = fft.irfft(np.ascontiguousarray(recent) @ self._spectra, axis=1)[:, block:]
        shape = (len(heard), block, blocks, self._mics, self._width)
        return heard.reshape(shape).transpose(2, 3, 0, 1, 4)
