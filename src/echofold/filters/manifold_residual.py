"""The filter beside the manifold, for all that the decoder cannot express.

It is a partitioned frequency-domain Kalman filter with a diagonal covariance. Its doubt counts as
noise for the latent, which therefore does not bend to explain what it cannot.
"""

import numpy as np
from scipy import fft

from echofold.audio.levels import Signal
from echofold.filters.past import Past
from echofold.priors import spectra
from echofold.priors.prior import Prior

_BLOCKS_A_PARTITION = 2
_UNSEEN = 0.002  # of the prior's power, which no set of examples rules out
_ELSEWHERE = 0.2  # of that again, spread evenly: another room has other delays
_FORGETTING = 0.3  # by radian that the latent swings
_TREND_S = 0.2
_CHANCE = 0.7  # of the trend that independent steps would show, which is let pass
_REOPENING = 3.0  # times the doubt that a run of like steps shows


class Residual:
    """Spectra are (mics, speakers, partitions, bins). Errors are cosine rows (mics, block)."""

    def __init__(self, prior: Prior, offset: Signal, block: int) -> None:
        self._block, self._taps, self._rate = block, prior.shape[2], prior.rate
        self._part = part = block * _BLOCKS_A_PARTITION
        self._size = size = part + block
        self._start = fft.rfft(spectra.cut(offset, part), size)
        self._weights, self._trend = self._start.copy(), np.zeros_like(self._start)
        total = prior.leftover + spectra.power(prior.spread()) + spectra.power(prior.mean[None])
        unseen = _UNSEEN * (total + _ELSEWHERE * total.mean())
        self._usual = _regridded(prior.leftover + unseen, self._start.shape[2:], part)
        self._doubt, self._prior_size = self._usual.copy(), 1.0
        speakers, partitions, bins = self._start.shape[1:]
        self._unrest = np.zeros((len(offset), 1, 1, bins), np.float32)
        self._past = Past(part, speakers)
        self._history = np.zeros((speakers, partitions * _BLOCKS_A_PARTITION, bins), np.complex64)
        # From a row of the cosine transform to the bins, and the share of each bin in that row.
        self._cosines = cosines = fft.dct(np.eye(block, dtype=np.float32), norm="ortho", axis=0)
        self._to_bins = fft.rfft(np.pad(cosines, [(0, 0), (part, 0)]))
        self._shares = np.square(np.abs(self._to_bins)) / size
        self._sides = np.array([1, *[2] * (bins - 2), 2 - (size % 2 == 0)], np.float32)

    def predict(self, ref: Signal) -> tuple[Signal, Signal]:
        """For one block (block, speakers): the echo (mics, block), and its variance in each row."""
        self._history[:, 1:] = self._history[:, :-1]
        self._history[:, 0] = fft.rfft(self._past.before(ref).T)
        self._played = played = self._history[:, ::_BLOCKS_A_PARTITION].conj()
        self._exposed = self._doubt * _power(played)
        doubt = self._exposed.sum((1, 2)) * (self._sides * self._part / self._size)
        return self._echo(self._weights), doubt @ self._shares.T

    def correct(
        self, scaled_error: Signal, precision: Signal, noise: Signal, speed: float, size: float
    ) -> None:
        """From Q⁻¹ error and the diagonal of Q⁻¹, where Q is the error's whole covariance, and
        `noise`, the part of Q's diagonal that is not the latent's. The rest is the latent's."""
        step = self._doubt * self._played * (scaled_error @ self._to_bins)[:, None, None]
        step = fft.rfft(fft.irfft(step, self._size)[..., : self._part], self._size)
        # The diagonal can understate the doubt. Go no further than helps this very block.
        moved = self._echo(step) @ self._cosines.T
        best = (moved * scaled_error).sum(1) / ((moved * moved / noise).sum(1) + 1e-30)
        step *= np.clip(best, 0, 1)[:, None, None, None]
        learned = self._exposed * (precision @ self._shares)[:, None, None]
        self._doubt *= 1 - np.minimum(learned, 0.9)

        seconds = self._block / self._rate
        lost = _FORGETTING * speed * seconds
        self._weights += step + lost * (self._start - self._weights)
        self._doubt += (2 * lost * size + max(size - self._prior_size, 0)) * self._usual
        self._doubt *= 1 - 2 * lost
        self._prior_size = size
        self._reopen(step, min(seconds / _TREND_S, 1))

    def responses(self) -> Signal:
        """(mics, speakers, taps), the offset included."""
        parts = fft.irfft(self._weights, self._size)[..., : self._part]
        return parts.reshape(*parts.shape[:2], -1)[..., : self._taps]

    def _reopen(self, step: Signal, news: float) -> None:
        """Steps that keep one direction show that the doubt is too small: the prior is wrong."""
        self._trend += news * (step - self._trend)
        self._unrest += news * (_power(step).sum((1, 2), keepdims=True) - self._unrest)
        trend = _power(self._trend) * (2 / news - 1)  # of independent steps, this is their power
        beyond_chance = 1 - _CHANCE * self._unrest / (trend.sum((1, 2), keepdims=True) + 1e-30)
        self._doubt += trend * (np.maximum(beyond_chance, 0) * (_REOPENING / self._part))

    def _echo(self, weights: Signal) -> Signal:
        return fft.irfft((weights * self._played.conj()).sum((1, 2)), self._size)[:, self._part :]


def _power(spectra: Signal) -> Signal:
    return spectra.real**2 + spectra.imag**2


def _regridded(power: Signal, shape: tuple[int, ...], part: int) -> Signal:
    """`spectra.power` as the variance of a tap, for (partitions, bins) of `part` taps each."""
    partitions, bins = shape
    frames, from_bins = power.shape[2:]
    taps = np.arange(partitions * part).reshape(partitions, part, 1)
    by_delay = (taps // spectra.FRAME_TAPS == np.arange(frames)).mean(1) / spectra.FRAME_TAPS
    near = np.abs(np.linspace(0, from_bins - 1, bins) - np.arange(from_bins)[:, None])
    by_bin = np.maximum(1 - near / max(from_bins / bins, 1), 0)
    return (by_delay @ power @ (by_bin / by_bin.sum(0))).astype(np.float32)
