"""The Kalman filter of a latent that glides: each coordinate has a velocity, and swings about zero.

The paper's random walk always trails a turning head, and never settles on one that is still. Here
one number, the speed, covers both, and is estimated as the filter runs.
"""

import math

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from echofold.audio.levels import Signal
from echofold.compiled.kernels import entry
from echofold.priors.decoder import Decoder
from echofold.priors.prior import Prior, latent_root

GLIDING = 400  # coordinates that get a velocity, which quadruples their cost; the rest only wander
_FIRST_SPEED, _SLOWEST, _FASTEST = 0.3, 0.01, 20.0  # radians a second; a slow turn is about 1
_DAMPING = 0.5  # of a swing, by radian
_WANDER = 0.5
_UNSEEN_MOTION = 0.05  # of the mean variance: no coordinate stays put just because the examples did
_ADAPTING_S = 0.12
_SCANT = 0.05  # of one velocity's doubt: less evidence than this barely moves the speed
_TOO_LARGE = 1.5  # times its usual power, the latent shows a louder echo and not chance
_LARGEST = 1e8  # an echo 80 dB louder than the prior knows
_RESIZING_S = 0.06
_ROUNDING = 1e-5  # of a float32 covariance


def gliding_form(prior: Prior) -> tuple[Decoder, Signal]:
    """The prior's decoder over independent coordinates of unit variance, and their paces."""
    if not prior.dim:
        return prior.decoder, np.zeros(0, np.float32)
    root, unit = latent_root(prior.latent_covariance), np.eye(prior.dim)
    inverse = linalg.solve_triangular(root, unit, lower=True)
    motion = unit if prior.latent_motion is None else inverse @ prior.latent_motion @ inverse.T
    parts = [slice(GLIDING - 1), slice(GLIDING - 1, None)]  # the volume takes one velocity
    variances, axes = zip(*(np.linalg.eigh(motion[part, part]) for part in parts), strict=True)
    variance = np.maximum(np.concatenate(variances), 1e-30)
    paces = np.sqrt(variance / variance.mean() + _UNSEEN_MOTION).astype(np.float32)
    rotated = (root @ linalg.block_diag(*axes)).T.astype(np.float32)
    return prior.decoder.moved(prior.latent_mean, rotated), paces


class Latent:
    """`speed` fixes what is otherwise estimated. `size` is the variance of each coordinate, which
    rises above 1 for an echo that is louder than the prior knows."""

    def __init__(self, paces: Signal, speed: float | None) -> None:
        dim, gliding = len(paces), min(len(paces), GLIDING)
        self._state = np.zeros(dim + gliding, np.float32)
        self.place, self._velocity = self._state[:dim], self._state[dim:]
        self.speed, self._adapts = _FIRST_SPEED if speed is None else speed, speed is None
        self._paces, self.size = paces, 1.0
        # Three blocks, each contiguous for BLAS. Of the square ones only the lower half is kept.
        self._places = np.eye(dim, dtype=np.float32, order="F")
        self._mixed = np.zeros((gliding, dim), np.float32, order="F")
        self._velocities = np.eye(gliding, dtype=np.float32, order="F")
        self.age(0)  # compiles

    def rough_doubt(self, rows: Signal) -> Signal:
        """The variance (count,) of `rows @ place`, were its coordinates independent."""
        return np.square(rows) @ self._places.diagonal().copy()

    def nudge(self, gradient: Signal) -> Signal:
        """Learn from measurements so weak that they leave the covariance as it is."""
        step = blas.ssymv(1, self._places, gradient, lower=1)
        self.place += step
        self._velocity += blas.sgemv(1, self._mixed, gradient)
        return step

    def doubt(self, rows: Signal) -> Signal:
        """The covariance (count, count) of `rows @ place`. `correct` then takes these rows."""
        self._spread = (
            blas.ssymm(1, self._places, rows.T, lower=1),
            blas.sgemm(1, self._mixed, rows.T),
        )
        return blas.sgemm(1, rows.T, self._spread[0], trans_a=1)

    def correct(self, doubt: Signal, noise: Signal, error: Signal) -> tuple[Signal, Signal]:
        """Equations 6a to 6f. Gives Q⁻¹ error, and the diagonal of Q⁻¹."""
        floor = _ROUNDING * np.abs(doubt.diagonal()).max()
        root, failed = lapack.spotrf(doubt + np.diag(noise + floor), lower=1)
        if failed:  # a measurement with no noise has used up all the precision
            floor += 2 * np.linalg.norm(doubt, 1)
            root = lapack.spotrf(doubt + np.diag(noise + floor), lower=1)[0]
        inverse = lapack.strtri(root, lower=1, overwrite_c=1)[0]
        places, velocities = (
            blas.strmm(1, inverse, part, side=1, lower=1, trans_a=1, overwrite_b=1)
            for part in self._spread
        )
        surprise = inverse @ error
        self.place += blas.sgemv(1, places, surprise)
        self._velocity += blas.sgemv(1, velocities, surprise)
        blas.ssyrk(-1, places, 1, self._places, lower=1, overwrite_c=1)
        blas.sgemm(-1, velocities, places, 1, self._mixed, trans_b=1, overwrite_c=1)
        blas.ssyrk(-1, velocities, 1, self._velocities, lower=1, overwrite_c=1)
        return surprise @ inverse, np.square(inverse).sum(0)

    def glide(self, seconds: float) -> None:
        """The time update of the state."""
        kept, turned, damped = self._transition(seconds)
        place, velocity = self.place[: len(damped)].copy(), self._velocity
        self.place *= kept
        self.place[: len(damped)] += turned * velocity
        velocity[:] = damped * (kept[: len(damped)] * velocity - turned * place)

    def age(self, seconds: float) -> None:
        """The time update of the covariance, which need not come as often, and of the speed."""
        large = self._surplus(self.place, self._places)
        size = _steered(self.size, large / _TOO_LARGE, seconds / _RESIZING_S, 1.0, _LARGEST)
        for square in (self._places, self._velocities) if size > self.size else ():
            square[np.diag_indices_from(square)] += size - self.size
        for block in (self._places, self._mixed, self._velocities) if size < self.size else ():
            block *= size / self.size
        self.size = size
        if self._adapts:
            # A latent that is merely large would pass for a fast one, and the speed run away.
            fast = self._surplus(self._velocity, self._velocities) / max(large, 1)
            self.speed = _steered(self.speed, fast, seconds / _ADAPTING_S, _SLOWEST, _FASTEST)
        _age(self._places, self._mixed, self._velocities, size, *self._transition(seconds))

    def _surplus(self, values: Signal, covariance: Signal) -> float:
        """What was found over the doubt that finding it removed, which is 1 in a true model."""
        removed = abs(float(np.sum(1 - covariance.diagonal() / self.size)))
        return (float(values @ values) / self.size + _SCANT) / (removed + _SCANT)

    def _transition(self, seconds: float) -> tuple[Signal, Signal, Signal]:
        angles, gliding = self._paces * (self.speed * seconds), len(self._velocity)
        kept = np.concatenate([np.cos(angles[:gliding]), np.exp(-_WANDER * angles[gliding:])])
        return kept, np.sin(angles[:gliding]), np.exp(-_DAMPING * angles[:gliding])


def _steered(value: float, surplus: float, pace: float, low: float, high: float) -> float:
    return min(max(value * math.exp(pace * (surplus - 1) / (surplus + 1)), low), high)


@entry
def _age(
    places: Signal,
    mixed: Signal,
    velocities: Signal,
    size: float,
    kept: Signal,
    turned: Signal,
    damped: Signal,
) -> None:
    """P = F P Fᵀ + Q, where Q is what keeps a covariance of `size` × I as it is."""
    dim, gliding = len(kept), len(turned)
    for j in range(gliding):
        c, s, d = kept[j], turned[j], damped[j]
        for i in range(j, gliding):
            zz, vz, zv, vv = places[i, j], mixed[i, j], mixed[j, i], velocities[i, j]
            zz, zv, vz, vv = c * zz + s * zv, c * zv - s * zz, c * vz + s * vv, c * vv - s * vz
            places[i, j] = kept[i] * zz + turned[i] * vz
            mixed[j, i] = d * (kept[i] * zv + turned[i] * vv)
            mixed[i, j] = damped[i] * (kept[i] * vz - turned[i] * zz)
            velocities[i, j] = damped[i] * d * (kept[i] * vv - turned[i] * zv)
        velocities[j, j] += size * (1 - d * d)
        for i in range(gliding, dim):
            zz, zv = kept[i] * places[i, j], kept[i] * mixed[j, i]
            places[i, j], mixed[j, i] = c * zz + s * zv, d * (c * zv - s * zz)
    for j in range(gliding, dim):
        for i in range(j, dim):
            places[i, j] *= kept[i] * kept[j]
        places[j, j] += size * (1 - kept[j] ** 2)
