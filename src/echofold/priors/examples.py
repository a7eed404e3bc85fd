"""A training set of responses, held as mixtures so that a turning head takes little memory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.priors.stored import Format

_FILE = Format("echofold-examples", "1", "a set of responses", "echofold simulate dataset")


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
        short = self._factors()[1]
        rows = short[:, :-1] @ self.parts.reshape(places, parts, -1)
        rows += short[:, -1:] * self.mean().ravel()
        return rows.reshape(-1, *self.shape)

    def spelled_out(self, scores: Signal) -> Signal:
        """A linear measure (rows, dim) of the `deviations`, for each centred example."""
        views, short = self._factors()
        each = views @ scores.reshape(len(self.parts), len(short), scores.shape[1])
        return each.reshape(len(self), scores.shape[1])

    def motion(self, latents: Signal) -> Signal:
        """The covariance of the change in (examples, dim) from each view or place to the next."""
        runs = latents.reshape(len(self.parts), len(self.mix), latents.shape[1])
        runs = runs if len(self.mix) > 1 else latents[None]
        total = sum(change.T @ change for change in (np.diff(run, axis=0) for run in runs))
        return np.asarray(total / max(len(latents) - len(runs), 1), np.float32)

    def _factors(self) -> tuple[Signal, Signal]:
        """Centring is one more part, and a few singular vectors stand for all the views."""
        mix = np.column_stack([self.mix, -np.ones(len(self.mix))]).astype(np.float32)
        views, values, axes = np.linalg.svd(mix, full_matrices=False)
        kept, scale = values > 1e-5 * values[0], max(len(self) - 1, 1) ** 0.5
        return views[:, kept] * scale, (values[:, None] * axes)[kept] / scale


def save_examples(path: Path, examples: Examples, rate: int, places_m: Signal) -> None:
    tensors = {"parts": examples.parts, "mix": examples.mix, "places_m": places_m}
    _FILE.write(path, tensors, {"rate": rate})


def load_examples(path: Path) -> tuple[Examples, int]:
    """The examples, and their rate."""

    def assembled(tensors: dict[str, Signal], facts: dict[str, Any]) -> tuple[Examples, int]:
        parts, mix, rate = tensors["parts"], tensors["mix"], int(facts["rate"])
        if parts.ndim != 5 or mix.shape[1:] != parts.shape[1:2] or min(parts.size, rate) <= 0:
            raise ValueError("the shapes of its parts do not agree")
        if not mix.any():
            raise ValueError("its responses are all zero")
        return Examples(parts, mix), rate

    return _FILE.read(path, assembled)
