"""The mean and the covariance of the paths, from which a Kalman filter starts."""

from typing import Any

import numpy as np
from scipy import fft

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.filters.protocol import Setup

_UNSEEN = 1e-3  # of a prior's power: no set of examples rules a direction out altogether


class Start:
    """The covariance is `diag(variances) + rowsᵀ rows`, or `matrix`.

    `mean` is (mics, speakers, taps). `covariance` is a variance for every tap, an array of them
    shaped as `mean`, or a square matrix over the flattened mean.
    """

    def __init__(self, setup: Setup, mean: Any, covariance: Any) -> None:
        self.shape = shape = (setup.mics, setup.speakers, setup.taps)
        size = setup.mics * setup.speakers * setup.taps
        self.rows, self.matrix = np.zeros((0, *shape), np.float32), None
        if setup.prior is not None:
            if mean is not None or covariance is not None:
                raise EchofoldError("give either a prior, or a mean and a covariance")
            mean, self.rows = setup.prior.mean, setup.prior.spread()
            covariance = _UNSEEN * (mean**2 + np.einsum("k...,k...->...", self.rows, self.rows))
        self.mean = np.broadcast_to(_checked("mean", 0 if mean is None else mean, [shape]), shape)
        given = 1 / setup.taps if covariance is None else covariance  # paths of unit energy
        given = _checked("covariance", given, [shape, (size, size)])
        if given.ndim == 2:
            self.matrix, given = given, np.zeros(())
        if (given if self.matrix is None else self.matrix.diagonal()).min() < 0:
            raise EchofoldError("covariance holds a negative variance")
        self.variances = np.broadcast_to(given, shape)

    @property
    def joint(self) -> bool:
        """Whether it may tie one microphone's paths to another's."""
        return self.matrix is not None or len(self.rows) > 0

    def dense(self, mics: slice, dtype: Any) -> Signal:
        """A new square matrix for the paths of `mics`: all of them, if the start is `joint`."""
        if self.matrix is not None:
            return self.matrix.astype(dtype, "F")
        variances = self.variances[mics].reshape(-1)
        rows = self.rows[:, mics].reshape(-1, len(variances)).astype(dtype)
        matrix = rows.T @ rows
        matrix[np.diag_indices_from(matrix)] += variances
        return matrix

    def per_bin(self, size: int) -> Signal:
        """Between the loudspeakers in each bin of a DFT: (mics, speakers, speakers, bins)."""
        mics, speakers, taps = self.shape
        out = np.zeros((mics, speakers, speakers, size // 2 + 1), complex)
        out += (self.variances.sum(2)[:, :, None] * np.eye(speakers))[..., None]
        for row in self.rows:
            spectra = fft.rfft(row, size)
            out += spectra[:, :, None] * spectra[:, None].conj()
        if self.matrix is not None:
            blocks = np.einsum("mitmju->mijtu", self.matrix.reshape(self.shape * 2))
            by_lag = np.zeros((mics, speakers, speakers, size))
            for lag in range(1 - taps, taps):
                by_lag[..., lag % size] += blocks.trace(-lag, 3, 4)
            out += fft.rfft(by_lag)
        return out


def first_noise(noise: Any, mics: int) -> Signal | None:
    """The setting `noise` as a variance for each microphone."""
    if noise is None:
        return None
    variances = np.broadcast_to(_checked("noise", noise, [(mics,)]), (mics,))
    if variances.min() < 0:
        raise EchofoldError("noise is a variance, and cannot be negative")
    return variances


def _checked(name: str, value: Any, shapes: list[tuple[int, ...]]) -> Signal:
    array = np.asarray(value)
    if array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise EchofoldError(f"{name} must hold finite numbers")
    if array.shape not in [(), *shapes]:
        allowed = " or ".join(map(str, shapes))
        raise EchofoldError(f"{name} must be one number or shaped {allowed}, not {array.shape}")
    return array
