"""A training set of responses, held as mixtures so that a turning head takes little memory."""

from dataclasses import dataclass

import numpy as np

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError


@dataclass(frozen=True, eq=False)
class Examples:
    """Example `place × views + view` is `mix[view] @ parts[place]`.

    All azimuths of a head of order N at one place are mixtures of 2N + 1 responses. A plain set
    has one part a place, and one view.
    """

    parts: Signal  # (places, parts, mics, speakers, taps)
    mix: Signal  # (views, parts)

    @classmethod
    def of(cls, responses: "Signal | Examples") -> "Examples":
        """From (count, mics, speakers, taps), checked."""
        if isinstance(responses, Examples):
            return responses
        responses = np.asarray(responses)
        if responses.ndim != 4 or not responses.size or responses.dtype.kind not in "fiu":
            raise EchofoldError(
                "responses must be real numbers shaped (count, mics, speakers, taps), "
                f"not {responses.dtype} shaped {responses.shape}"
            )
        if not (np.abs(responses).max() < 1e15):
            raise EchofoldError("the responses hold NaN, infinity or values above 1e15")
        if not responses.any():
            raise EchofoldError("the responses are all zero")
        return cls(responses.astype(np.float32, copy=False)[:, None], np.ones((1, 1), np.float32))

    def __len__(self) -> int:
        return len(self.parts) * len(self.mix)

    def __getitem__(self, indices: Signal) -> Signal:
        """(count,) to (count, mics, speakers, taps)."""
        places, views = np.divmod(indices, len(self.mix))
        flat = self.parts.reshape(*self.parts.shape[:2], -1)
        mixed = [self.mix[view] @ flat[place] for place, view in zip(places, views, strict=True)]
        return np.reshape(mixed, (len(indices), *self.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts.shape[2:]

    def mean(self) -> Signal:
        parts = self.parts.mean(0, dtype=np.float64)
        return np.tensordot(self.mix.mean(0), parts, 1).astype(np.float32)

    def deviations(self) -> Signal:
        """(rows, mics, speakers, taps), whose Gram matrix is the covariance of the examples."""
        places, parts = self.parts.shape[:2]
        # Centring is one more part, and a few singular vectors stand for all the views.
        mix = np.column_stack([self.mix, -np.ones(len(self.mix))])
        _, values, axes = np.linalg.svd(mix / np.sqrt(max(len(self) - 1, 1)), full_matrices=False)
        short = (values[:, None] * axes)[values > 1e-6 * values[0]].astype(np.float32)
        rows = short[:, :-1] @ self.parts.reshape(places, parts, -1)
        rows += short[:, -1:] * self.mean().ravel()
        return rows.reshape(-1, *self.shape)
