"""A prior on one device's echo paths, as the default filter's weights and their variances."""

import dataclasses

import numpy as np

from echofold.audio.levels import Signal
from echofold.audio.stft import Stft
from echofold.compiled import lanes
from echofold.echo.checkpoint import Checkpoint
from echofold.errors import EchofoldError
from echofold.filters import history
from echofold.filters.covariance import BLOCK
from echofold.filters.kalman import LEAD_TAPS, Kalman
from echofold.priors.prior import Prior

_DIRECT_S = 0.002  # after the strongest arrival: this much is the device's, the rest a room's
# How far a path is expected to be from all that was seen, as shares of the mean's power.
_UNSEEN_DIRECT, _UNSEEN_ROOM = 0.03, 0.2
_UNSEEN_ANYWHERE = 1e-3  # and of the whole path, in the shape of a usual room
_MOST_ROWS = 32  # of the spread; more are mixed at random into so many


def single_prior(paths: tuple[float, Signal] | None, rate: int, later: float = 0.0) -> Prior:
    """From the delay of tap 0 in samples, to which `later` adds, and one set of responses."""
    from echofold.priors.pca import fit_pca

    if paths is None:
        raise EchofoldError("no echo has been found, so there is no prior to take")
    return dataclasses.replace(fit_pca(paths[1][None], rate, 0), delay_s=(paths[0] + later) / rate)


def load(device: Checkpoint, f: Kalman, stft: Stft, prior: Prior, early: float) -> float | None:
    """Fill `device`. Returns the delay in hops at which it is expected, if the prior knows one.

    The engine's reference is `early` samples less ahead of its echo than the prior's was.
    """
    mean, rows = prior.mean, prior.spread()
    if len(rows) > _MOST_ROWS:
        mixing = np.random.default_rng(0).normal(0, _MOST_ROWS**-0.5, (_MOST_ROWS, len(rows)))
        rows = np.tensordot(mixing.astype(np.float32), rows, 1)
    strongest = int(np.sum(mean**2, (0, 1)).argmax())
    first = None if prior.delay_s is None else prior.delay_s * prior.rate - early
    lead = LEAD_TAPS * stft.hop
    if first is not None and first + strongest >= 0:
        lead = min(lead, int(first + strongest))

    def weights(responses: Signal) -> Signal:
        return history.fitted(stft, responses, lead - strongest, f.weights.shape[2])

    direct = np.arange(mean.shape[2]) < strongest + _DIRECT_S * prior.rate
    unseen = mean * np.sqrt(np.where(direct, _UNSEEN_DIRECT, _UNSEEN_ROOM))
    variances = sum(np.mean(np.abs(weights(row)) ** 2, axis=0) for row in (unseen, *rows))
    expected = weights(mean)
    energy = float(np.mean(np.abs(expected) ** 2) * expected.shape[1] / f.speakers)
    packed = lanes.pack(variances + _UNSEEN_ANYWHERE * energy * f.profile[:, None])["re"]
    packed = (packed + packed.mean(2, keepdims=True)) / 2  # a few examples give a ragged spectrum

    size = len(f.profile)
    device.weights[:] = np.moveaxis(lanes.pack(expected), -1, 0)
    device.covariance["re"][:, np.arange(size), np.arange(size) % BLOCK] = packed.swapaxes(0, 1)
    now = device.now[0]
    now["held"], now["prior"], now["arrival"] = energy > 0, energy, lead / stft.hop
    return None if first is None or first + strongest < 0 else (first + strongest - lead) / stft.hop
