"""Batches of examples, simulated ahead by worker processes, with SpecAugment."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from echofold.audio.levels import Signal
from echofold.compiled.threads import OneThread
from echofold.errors import EchofoldError
from echofold.speech.transducer.sizes import HOP, MELS, RATE, Sizes
from echofold.training.transducer_recipe import Recipe
from echofold.training.transducer_scenes import DRAWING, TRAINING, Example, Examples

_STOCKED = 1 / 8  # of the shelf, before the first step
_SHIFT = 2  # feature frames either way, so that a reused scene is stacked differently
_WARP = 0.04  # of the mel axis, either way
_BAND_MASKS, _WIDEST_BAND = 2, 8  # mels
_MASK_EVERY_S, _LONGEST_MASK = 2.0, 8  # feature frames; a longer one would hide a whole word


class Batch(NamedTuple):
    features: Tensor  # (batch, frames, beams, mels)
    examples: list[Example]


def simulate(examples: Examples, seeds: Any, jobs: int) -> Iterator[Example]:
    """In the order of the seeds, which may be endless."""
    workers = jobs if jobs > 1 else 0
    loader: DataLoader[Any] = DataLoader(
        _Guarded(examples),  # type: ignore[arg-type]
        batch_size=None,
        sampler=seeds,
        num_workers=workers,
        collate_fn=_as_it_is,
        prefetch_factor=8 if workers else None,
    )
    for example in loader:
        if isinstance(example, EchofoldError):
            raise example
        yield example


class _Guarded:
    """Hands our errors over as they are. The loader would bury their message in a traceback."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        self._one_thread: OneThread | None = None

    def __getitem__(self, seed: Sequence[int]) -> Example | EchofoldError:
        self._one_thread = self._one_thread or OneThread()  # made in the process that uses it
        try:
            with self._one_thread():  # or the rounding would depend on the number of workers
                return self._examples[seed]
        except EchofoldError as error:
            return error


def _as_it_is(example: Any) -> Any:
    return example


def batches(
    examples: Examples,
    recipe: Recipe,
    parts: range,
    first_step: int,
    device: torch.device,
    jobs: int,
) -> Iterator[list[Batch]]:
    """For each step, a batch for each of `parts`. A batch depends on its step and part alone.

    Each step puts `batch / reuse` new scenes on a part's shelf, and draws its batch from there.
    """
    fresh = recipe.batch // recipe.reuse
    kept_steps = -(-max(recipe.shelf * (recipe.reuse > 1), recipe.batch) // fresh)
    start = max(first_step - kept_steps + 1, 0)

    def new_at(step: int) -> range:
        return range(fresh if step else max(round(_STOCKED * kept_steps * fresh), recipe.batch))

    seeds = (
        (TRAINING, recipe.seed, step, part, n)
        for step in itertools.count(start)
        for part in parts
        for n in new_at(step)
    )
    stream = simulate(examples, seeds, jobs)
    shelves = {part: deque[tuple[Tensor, Example]](maxlen=kept_steps * fresh) for part in parts}
    for step in itertools.count(start):
        drawn = []
        for part, shelf in shelves.items():
            for example in itertools.islice(stream, len(new_at(step))):
                shelf.append((torch.from_numpy(example.features).to(device), example))
            if step >= first_step:
                rng = np.random.default_rng((DRAWING, recipe.seed, step, part))
                chosen = [shelf[n] for n in rng.choice(len(shelf), recipe.batch, replace=False)]
                features = stacked([features for features, _ in chosen], recipe.sizes)
                features = features.roll(int(rng.integers(-_SHIFT, _SHIFT + 1)), 1)
                if step >= recipe.plain_share * (recipe.steps or 0):
                    features = augmented(features, rng)
                drawn.append(Batch(features, [example for _, example in chosen]))
        if drawn:
            yield drawn


def stacked(features: list[Tensor], sizes: Sizes) -> Tensor:
    """Padded with silence to whole segments, and to the look-ahead of the last."""
    longest, stride = max(map(len, features)), sizes.feature_frames(1) - sizes.feature_frames(0)
    shape = (len(features), sizes.feature_frames(-(-longest // stride)), sizes.beams, MELS)
    batch = torch.zeros(shape, device=features[0].device)
    batch[:, :longest] = torch.nn.utils.rnn.pad_sequence(features, True)
    return batch


def augmented(features: Tensor, rng: np.random.Generator) -> Tensor:
    """A warp of the mel axis and SpecAugment's masks, which are the same on every beam."""
    count, frames = features.shape[:2]
    time_masks = round(frames * HOP / RATE / _MASK_EVERY_S)
    times, bands = (
        torch.from_numpy(_masks(rng, count, *how)).to(features.device)
        for how in ((frames, time_masks, _LONGEST_MASK), (MELS, _BAND_MASKS, _WIDEST_BAND))
    )
    mels = np.rint(np.arange(MELS) * rng.uniform(1 - _WARP, 1 + _WARP, (count, 1, 1, 1)))
    mels_at = torch.from_numpy(mels.clip(0, MELS - 1)).to(features.device, torch.int64)
    features = features.gather(3, mels_at.expand_as(features))
    return features.masked_fill(times[:, :, None, None] | bands[:, None, None, :], 0)


def _masks(rng: np.random.Generator, count: int, length: int, masks: int, widest: int) -> Signal:
    """(count, length)"""
    widths = rng.integers(widest + 1, size=(count, masks, 1))
    places = np.arange(length) - rng.integers(length - widths + 1)
    return np.logical_or.reduce((places >= 0) & (places < widths), axis=1)
