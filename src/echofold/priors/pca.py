"""Linear priors: principal components, with NumPy and SciPy alone."""

import numpy as np
from scipy import linalg

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.priors import spectra
from echofold.priors.decoder import Decoder
from echofold.priors.examples import Examples
from echofold.priors.prior import Prior

_EXACT_UP_TO = 1500  # rows or columns; past this, subspace iteration is quicker
_ITERATIONS = 2  # the leftover is then within about 0.1 dB of the best
_SMALLEST_VARIANCE = 1e-9  # of the mean square response; less is the rounding of float32


def fit_pca(
    responses: Signal | Examples, rate: int, dim: int, *, emphasis: str = "flat", seed: int = 0
) -> Prior:
    """The `dim` directions, or as many as there are, that best explain the responses.

    `responses` is (count, mics, speakers, taps). With `emphasis="speech"` they best explain the
    echo of speech. The latent has unit covariance.
    """
    return fit_pcas(responses, rate, [dim], emphasis=emphasis, seed=seed)[0]


def fit_pcas(
    responses: Signal | Examples, rate: int, dims: list[int], *, emphasis: str, seed: int = 0
) -> list[Prior]:
    """`fit_pca` for several dimensions, at the cost of the largest."""
    if min(dims) < 0:
        raise EchofoldError(f"dim must be 0 or more, not {min(dims)}")
    examples = Examples.of(responses)
    mean, rows = examples.mean(), examples.deviations()
    weighted = spectra.emphasised(rows, rate, emphasis).reshape(len(rows), -1)
    floor = _SMALLEST_VARIANCE * float(np.square(spectra.emphasised(mean, rate, emphasis)).sum())
    scores = leading_scores(weighted, max(dims), floor, seed)
    # Regressing the whole responses on the scores also predicts what the emphasis played down.
    directions = np.tensordot(scores, rows, (0, 0))
    total, motion = spectra.power(rows), examples.motion(examples.spelled_out(scores))

    def prior(kept: Signal) -> Prior:
        decoder = Decoder(np.ascontiguousarray(np.moveaxis(kept, 0, 2)), mean)
        leftover = np.maximum(total - spectra.power(kept), 0)
        dim, unit = len(kept), np.eye(len(kept), dtype=np.float32)
        return Prior(rate, decoder, np.zeros(dim, np.float32), unit, leftover, motion[:dim, :dim])

    return [prior(directions[:dim]) for dim in dims]


def leading_scores(rows: Signal, dim: int, floor: float = 0, seed: int = 0) -> Signal:
    """Up to `dim` left singular vectors (rows, dim), those with a variance above `floor`."""
    size = min(min(rows.shape), dim + max(dim // 5, 32))
    if min(rows.shape) <= _EXACT_UP_TO:
        size = min(rows.shape)
    if size == len(rows):
        space, reduced = None, rows
    else:
        probe = np.random.default_rng(seed).standard_normal((len(rows), size), np.float32)
        probe = rows.T @ probe if size < rows.shape[1] else np.eye(size, dtype=np.float32)
        for _ in range(_ITERATIONS - 1 if size < rows.shape[1] else 0):
            probe = rows.T @ _spread_out(rows @ _spread_out(probe))
        space = linalg.qr(rows @ _spread_out(probe), mode="economic", check_finite=False)[0]
        reduced = space.T @ rows
    reduced = reduced.astype(np.float64)
    variances, vectors = np.linalg.eigh(reduced @ reduced.T)
    count = min(dim, int(np.sum(variances > max(floor, _SMALLEST_VARIANCE * variances[-1]))))
    leading = vectors[:, ::-1][:, :count].astype(np.float32)
    return leading if space is None else space @ leading


def _spread_out(columns: Signal) -> Signal:
    """The same span, well conditioned, for a fraction of the cost of a QR."""
    return linalg.lu(columns, permute_l=True, check_finite=False)[0]
