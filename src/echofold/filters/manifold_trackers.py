"""The two ways to follow a latent: the paper's, and a gliding one with a residual filter."""

import numpy as np
from scipy import fft

from echofold.audio.levels import Signal
from echofold.filters.dense import DenseKalman
from echofold.filters.manifold_latent import Latent, gliding_form
from echofold.filters.manifold_residual import Residual
from echofold.filters.manifold_rows import Bank
from echofold.priors.prior import Prior

_NOISE_ROWS = 8  # either side of a row, over which its noise is averaged
_BURST = 3.0  # times its expected power, an error is taken for a talker
_VOLUME, _VOLUME_PACE = 0.5, 0.1  # the doubt about the mean's gain, which seldom changes
_QUIET = 1e-24  # a variance whose inverse, times any signal, still fits float32


class PaperTracker:
    """Equations 3 to 6, with the noise estimates of section III-D."""

    def __init__(
        self, prior: Prior, step: int, fading: float, smoothing: float, noise: Signal | None
    ) -> None:
        self.decoder = prior.decoder
        self._offset = Bank(self.decoder.offset[:, :, None], prior.shape[1], step, summed=True)
        first = None if noise is None else np.repeat(noise, step)
        covariance = prior.latent_covariance.copy()
        self._kalman = DenseKalman(prior.latent_mean, covariance, fading, smoothing, first)

    @property
    def latent(self) -> Signal:
        return self._kalman.state

    def offset(self) -> Signal:
        return self.decoder.offset

    def step(self, error: Signal, rows: Signal, ref: Signal) -> Signal:
        """`error` (mics, step) still holds the echo of the offset. `rows` is X V."""
        error = error - self._offset.process(ref).reshape(error.shape)
        if len(self.latent):
            self._kalman.update(rows.reshape(error.size, -1), error.ravel())
        return error

    def skip(self, ref: Signal) -> None:
        self._offset.process(ref)

    def age(self, samples: int) -> None:
        pass


class GlidingTracker:
    """It takes the cosine transform of each step, where noise of any colour is nearly diagonal."""

    def __init__(
        self,
        prior: Prior,
        step: int,
        smoothing: float,
        noise: Signal | None,
        speed: float | None,
        weak: float,
    ) -> None:
        self.decoder, paces = gliding_form(prior)
        # One more coordinate scales the mean response, which no other can.
        self._latent = Latent(np.r_[np.float32(_VOLUME_PACE), paces], speed)
        self._louder = _VOLUME * self.decoder.offset
        self._volume = Bank(self._louder[:, :, None], prior.shape[1], step, summed=True)
        self._residual = Residual(prior, self.decoder.offset, step)
        self._rate, self._smoothing, self._weak = prior.rate, smoothing, weak
        self._noise = None if noise is None else np.repeat(noise, step).astype(np.float32)
        self._cosines = fft.dct(np.eye(step, dtype=np.float32), norm="ortho", axis=0)
        near = np.maximum(_NOISE_ROWS - np.abs(np.arange(step) - np.arange(step)[:, None]), 0)
        self._near = (near / near.sum(0)).astype(np.float32)
        self._credit = np.random.default_rng(0).random(prior.shape[0] * step, np.float32)

    @property
    def latent(self) -> Signal:
        return self._latent.place[1:]

    def offset(self) -> Signal:
        return self._residual.responses() + self._latent.place[0] * self._louder

    def step(self, error: Signal, rows: Signal, ref: Signal) -> Signal:
        echo, residual_doubt = self._residual.predict(ref)
        louder = self._volume.process(ref)[0, :, 0]
        out = error - echo - self._latent.place[0] * louder[..., 0]
        error = (out @ self._cosines.T).ravel()
        if self._noise is None:
            self._noise = self._around(error**2)
        noise = self._noise + residual_doubt.ravel() + _QUIET
        rows = (self._cosines @ np.concatenate([louder, rows], 2)).reshape(len(error), -1)
        scaled, precision, burst = self._correct(rows, error, noise)
        by_mic = np.reshape([scaled, precision, noise + burst], (3, *out.shape))
        self._residual.correct(
            by_mic[0], by_mic[1], by_mic[2], self._latent.speed, self._latent.size
        )
        # The error before the update times the error after it holds no echo, on average.
        heard = self._around(np.maximum(error * scaled, 0) * (self._noise + burst))
        self._noise = self._smoothing * self._noise + (1 - self._smoothing) * heard
        self._latent.glide(out.shape[1] / self._rate)
        return out

    def skip(self, ref: Signal) -> None:
        self._residual.predict(ref)
        self._volume.process(ref)

    def age(self, samples: int) -> None:
        self._latent.age(samples / self._rate)

    def _correct(self, rows: Signal, error: Signal, noise: Signal) -> tuple[Signal, Signal, Signal]:
        """Gives Q⁻¹ error, the diagonal of Q⁻¹, and the noise that was added for a burst.

        The covariance is what costs. A weak row always moves the state, but enters the covariance
        only now and then, with a weight that makes up for the other times.
        """
        latent = self._latent
        expected = np.maximum(latent.rough_doubt(rows), 0)
        chance = np.minimum(expected / (noise * self._weak + _QUIET), 1)
        self._credit += chance
        taken, strong = np.flatnonzero(self._credit >= 1), chance >= 1
        self._credit[taken] -= 1
        if len(taken):
            doubt = latent.doubt(chosen := rows[taken])
            expected[taken] = np.maximum(doubt.diagonal(), 0)

        burst = np.maximum(self._around(error**2) - _BURST * self._around(noise + expected), 0)
        noise = noise + burst
        precision = 1 / (noise + expected)
        scaled = error * precision
        nudge = latent.nudge(np.where(strong, 0, scaled) @ rows)
        if len(taken):
            left, exact = np.where(strong, error, 0)[taken] - chosen @ nudge, strong[taken]
            found = latent.correct(doubt, (noise * chance)[taken], left)
            scaled[strong], precision[strong] = (part[exact] for part in found)
        return scaled, precision, burst

    def _around(self, power: Signal) -> Signal:
        return (power.reshape(-1, len(self._near)) @ self._near).ravel()
