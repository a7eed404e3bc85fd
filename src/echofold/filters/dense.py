"""A Kalman filter with a full covariance: the manifold paper's equations 5 and 6.

Its two noises are estimated as in that paper's section III-D.
"""

import numpy as np
from scipy import linalg

from echofold.audio.levels import SILENCE, Signal


class DenseKalman:
    """`state` (size,) is always the prediction for the next block.

    `covariance` (size, size) is taken over, and its type sets the precision. `noise` is the first
    variance of the measurements; by default, the power of the first error.
    """

    def __init__(
        self,
        state: Signal,
        covariance: Signal,
        fading: float,
        smoothing: float,
        noise: float | Signal | None = None,
    ) -> None:
        self.state = state.astype(covariance.dtype)
        self._covariance = covariance if covariance.flags.f_contiguous else covariance.T
        self._diagonal = self._covariance.T.reshape(-1)[:: len(state) + 1]
        self._fading, self._smoothing, self._noise = fading, smoothing, noise
        self._walk = np.zeros_like(self.state)
        self._symm, self._syrk, self._trsm = linalg.get_blas_funcs(
            ("symm", "syrk", "trsm"), (covariance,)
        )
        # Rounding leaves the covariance this uncertain, and it must not make the error's negative.
        self._rounding = 1e3 * float(np.finfo(covariance.dtype).eps)

    def update(self, rows: Signal, error: Signal) -> None:
        """Learn from `error` (count,), which `rows` (count, size) relates to the state."""
        keep, fading, squared = self._smoothing, self._fading, np.square(error, dtype=np.float64)
        before = squared.mean() if self._noise is None else self._noise
        self._noise = noise = keep * before + (1 - keep) * squared + SILENCE

        # Only the lower triangle of the covariance is read and written.
        spread = self._symm(1, self._covariance, rows.T, lower=True)  # P Xᵀ
        root = self._root(np.asarray(rows @ spread, np.float64), noise)  # of equation 6a
        whitened = self._trsm(1, root, spread, side=1, lower=True, trans_a=1, overwrite_b=True)
        surprise = linalg.solve_triangular(root, error, lower=True, check_finite=False)
        step = whitened @ surprise.astype(whitened.dtype)  # 6b and 6d

        self.state = fading * (self.state + step)  # 6e and 5a
        self._walk = keep * self._walk + (1 - keep) * step**2 + SILENCE
        self._syrk(
            -(fading**2), whitened, fading**2, self._covariance, lower=1, overwrite_c=1
        )  # 6f
        self._diagonal += self._walk  # 5b

    def _root(self, predicted: Signal, noise: Signal) -> Signal:
        """The Cholesky factor of the error's covariance."""
        floor = self._rounding * np.abs(predicted.diagonal()).max()
        try:
            return np.linalg.cholesky(predicted + np.diag(noise + floor))
        except np.linalg.LinAlgError:  # a measurement with no noise has used up all the precision
            floor += np.linalg.norm(predicted, 1)
            return np.linalg.cholesky(predicted + np.diag(noise + 2 * floor))
