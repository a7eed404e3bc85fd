"""The transducer loss, with each label held to a window of frames (Mahadeokar et al., 2021).

The windows bound the delay that a model can learn, and leave few cells of the lattice to compute.
Those go through the joiner in chunks that are recomputed for the gradient, so no array of
frames by labels by units ever exists. Windows as long as the audio give the plain loss.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from echofold.audio.levels import Signal
from echofold.speech.transducer.units import BLANK

_CHUNK = 2**24  # log-probabilities held at a time
_NEVER = -1e30  # a finite logarithm of zero, so that differences stay numbers


class Target(NamedTuple):
    """One example's labels (labels,), and the first and last frame at which each may come out."""

    labels: Signal
    earliest: Signal
    latest: Signal
    frames: int


def padded_labels(targets: list[Target], device: torch.device) -> Tensor:
    """(batch, most labels + 2), with a blank before the labels and at least one after them."""
    labels = np.full((len(targets), max(len(t.labels) for t in targets) + 2), BLANK)
    for row, target in zip(labels, targets, strict=True):
        row[1 : len(target.labels) + 1] = target.labels
    return torch.from_numpy(labels).to(device)


def transducer_loss(
    join: Callable[[Tensor, Tensor], Tensor],
    encoded: Tensor,
    predicted: Tensor,
    targets: list[Target],
    units: int,
) -> Tensor:
    """(batch,): minus the log-probability of the labels, over all alignments within the windows.

    `encoded` is (batch, frames, joiner). `predicted` (batch, most labels + 1, joiner) is the
    predictor's output before each label and after the last.
    """
    (batch, frames), columns, device = encoded.shape[:2], predicted.shape[1], encoded.device
    example, column, frame, may_emit = torch.from_numpy(_cells(targets)).to(device)
    label = padded_labels(targets, device)[example, column + 1]

    def two_ways(encoded: Tensor, predicted: Tensor, part: slice) -> Tensor:
        heard = encoded.flatten(0, 1).index_select(0, example[part] * frames + frame[part])
        said = predicted.flatten(0, 1).index_select(0, example[part] * columns + column[part])
        return join(heard, said).gather(1, functional.pad(label[part, None], (1, 0), value=BLANK))

    step = max(_CHUNK // units, 1)
    if len(label) <= step:
        chunks = [two_ways(encoded, predicted, slice(None))]
    else:
        parts = (slice(at, at + step) for at in range(0, len(label), step))
        chunks = [checkpoint(two_ways, encoded, predicted, p, use_reentrant=False) for p in parts]
    blank, emit = torch.cat(chunks).double().unbind(1)

    with torch.no_grad():
        # One more frame holds each example's end, where the labels that pad it come out for free.
        blanks = blank.new_zeros(columns, batch, frames + 1)
        emits = torch.full_like(blanks, _NEVER)
        counts = torch.tensor([len(target.labels) for target in targets], device=device)
        emits[..., -1] = _NEVER * (torch.arange(columns, device=device)[:, None] < counts).double()
        cells = column, example, frame
        blanks[cells], emits[cells] = blank, emit.where(may_emit > 0, _NEVER)
        total, blank_share, emit_share = _lattice(blanks, emits)
    # The gradient at each step is the share of the paths that take it. This sum has that gradient.
    weighted = blank * blank_share[cells] + emit * emit_share[cells]
    return -total.index_add(0, example, weighted - weighted.detach()).to(torch.float32)


def _cells(targets: list[Target]) -> Signal:
    """(4, cells): example, labels out so far, frame, and whether the next label may come out."""
    found = []
    for example, (_, earliest, latest, frames) in enumerate(targets):
        earliest = np.maximum.accumulate(earliest.clip(0, frames - 1))
        latest = np.maximum.accumulate(np.maximum(latest.clip(0, frames - 1), earliest))
        first, last, time = np.append(0, earliest), np.append(latest, frames - 1), np.arange(frames)
        column, frame = np.nonzero((first[:, None] <= time) & (time <= last[:, None]))
        may_emit = frame >= np.append(earliest, frames)[column]
        found.append(np.stack([np.full_like(frame, example), column, frame, may_emit]))
    return np.concatenate(found, axis=1)


def _lattice(blanks: Tensor, emits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The total (batch,), and the share of it through each step, from (columns, batch, frames).

    With the blanks' running sums taken out, a column follows from the one before by a single
    running log-sum-exp. The backward pass is the same on the flipped lattice, so both run together.
    """
    waited = blanks.cumsum(2) - blanks
    gains = waited[:-1] + emits[:-1] - waited[1:]
    both = torch.cat([gains, gains.flip(0, 2)], 1)
    sums = both.new_zeros(len(blanks), *both.shape[1:])
    for column, gain in enumerate(both):
        torch.logcumsumexp(sums[column] + gain, 1, out=sums[column + 1])
    forward, backward = sums.chunk(2, 1)
    reached = forward[-1, :, -1]
    emit_share = (forward[:-1] + gains + backward.flip(0, 2)[1:] - reached[:, None]).exp()
    emit_share = functional.pad(emit_share, (0, 0, 0, 0, 0, 1))
    # A path takes the blank at a cell if it has entered that column and has not yet left it.
    left = emit_share.cumsum(2)
    entered = functional.pad(left[:-1], (0, 0, 0, 0, 1, 0), value=1)
    return reached + waited[-1, :, -1], entered - left, emit_share
