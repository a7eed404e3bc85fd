"""The coordinates in which a VAE is trained, and the way back from them to a decoder of taps.

Each example is one vector, head after head, scaled to a mean square of about 1.
"""

import numpy as np

from echofold.audio.levels import Signal
from echofold.priors import spectra
from echofold.priors.decoder import Decoder, Layer
from echofold.priors.examples import Examples
from echofold.priors.pca import leading_scores
from echofold.priors.prior import Prior
from echofold.priors.variants import Variant


class Taps:
    """The paper's: the responses themselves."""

    def __init__(self, examples: Examples, variant: Variant) -> None:
        self._examples, self._heads = examples, variant.heads(*examples.shape[:2])
        self._scale = float(np.sqrt(np.square(examples[_some(examples)]).mean()))

    def __getitem__(self, indices: Signal) -> Signal:
        heads = by_head(self._examples[indices], self._heads)
        return heads.swapaxes(0, 1).reshape(len(indices), -1) / self._scale

    def decoder(self, layers: tuple[Layer, ...], bypass: Signal | None) -> Decoder:
        *hidden, last = layers
        shape = self._examples.shape
        basis = by_path(last.weight.mT * self._scale, self._heads, shape)
        offset = by_path(last.bias[:, None] * self._scale, self._heads, shape)[:, :, 0]
        return Decoder(basis, np.broadcast_to(offset, shape).copy(), self._heads, tuple(hidden))


class Components:
    """Each head's leading principal components, in place of the two outermost layers.

    Those layers hold most of the paper's weights, and PCA finds them in seconds.
    """

    def __init__(
        self, examples: Examples, variant: Variant, wide: Prior, size: int, emphasis: str
    ) -> None:
        shape, self._mean = examples.shape, wide.mean
        self._heads = heads = variant.heads(*shape[:2])
        spread = wide.spread()
        rows, weighted = (
            by_head(each, heads)
            for each in (spread, spectra.emphasised(spread, wide.rate, emphasis))
        )
        count = len(rows)
        if variant.shared:
            rows, weighted = (each.reshape(1, -1, each.shape[2]) for each in (rows, weighted))
        scores = [leading_scores(each, -(-size // count)) for each in weighted]
        self.width = max(each.shape[1] for each in scores)
        basis = np.zeros((len(rows), self.width, rows.shape[2]), np.float32)
        for head, each in enumerate(scores):
            lengths = np.linalg.norm(each.T @ weighted[head], axis=1, keepdims=True)
            basis[head, : len(lengths)] = each.T @ rows[head] / lengths
        dual = spectra.emphasised(basis.reshape(-1, shape[2]), wide.rate, emphasis, times=2)

        def measured(responses: Signal) -> Signal:
            values = by_head(responses, heads) @ dual.reshape(basis.shape).mT
            return values.swapaxes(0, 1).reshape(len(responses), -1)

        # The wide prior's own directions, which have unit variance, as the start of the latent.
        directions = measured(spread)
        scale = float(np.linalg.norm(directions) / directions.shape[1] ** 0.5)
        self.directions, self._basis = directions / scale, by_path(basis * scale, heads, shape)
        parts = measured(examples.parts.reshape(-1, *shape)).reshape(*examples.parts.shape[:2], -1)
        self._values = (examples.mix / scale @ parts).reshape(len(examples), -1)
        self._values -= measured(self._mean[None]) / scale

    def __getitem__(self, indices: Signal) -> Signal:
        return self._values[indices]

    def decoder(self, layers: tuple[Layer, ...], bypass: Signal | None) -> Decoder:
        return Decoder(self._basis, self._mean, self._heads, layers, bypass)


def by_head(responses: Signal, heads: tuple[int, int]) -> Signal:
    """(count, mics, speakers, taps) as (heads, count, the taps of one head's paths)."""
    count, mics = responses.shape[:2]
    split = responses.reshape(count, heads[0], mics // heads[0], heads[1], -1)
    return split.transpose(1, 3, 0, 2, 4).reshape(heads[0] * heads[1], count, -1)


def by_path(rows: Signal, heads: tuple[int, int], shape: tuple[int, ...]) -> Signal:
    """(1 or heads, count, one head's taps) as (1 or mics, 1 or speakers, count, taps)."""
    copies = heads if len(rows) > 1 else (1, 1)
    mics, speakers, count = shape[0] // heads[0], shape[1] // heads[1], rows.shape[1]
    split = rows.reshape(*copies, count, mics, speakers, shape[2]).transpose(0, 3, 1, 4, 2, 5)
    return np.ascontiguousarray(split.reshape(copies[0] * mics, -1, count, shape[2]))


def _some(examples: Examples) -> Signal:
    return np.unique(np.linspace(0, len(examples) - 1, 257).astype(int))
