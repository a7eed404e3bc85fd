"""Greedy and beam search, a frame at a time. Each hands over units as soon as they are final."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from echofold.speech.transducer.network import Hidden, Transducer
from echofold.speech.transducer.units import BLANK

_MOST_A_FRAME = 12  # units: two speakers' long words that end together
_PATIENCE = 4  # frames for which a rival may hold back the best hypothesis's units
_MARGIN = 8.0  # in log-probability, below the best hypothesis, at which a rival is dropped


class Emission(NamedTuple):
    unit: int
    frame: int


class _Guess(NamedTuple):
    score: float
    pending: tuple[Emission, ...]  # not yet handed over
    predicted: Tensor  # (joiner,)
    hidden: Hidden

    @property
    def units(self) -> tuple[int, ...]:
        return tuple(emission.unit for emission in self.pending)


def _predict(network: Transducer, units: list[int], hidden: Hidden | None) -> tuple[Tensor, Hidden]:
    labels = torch.tensor(units, device=network.output.weight.device)[:, None]
    predicted, state = network.predictor(labels, hidden)
    return predicted[:, 0], state


class Greedy:
    def __init__(self, network: Transducer) -> None:
        self._network = network
        self._predicted, self._hidden = _predict(network, [BLANK], None)

    def step(self, encoded: Tensor, frame: int) -> list[Emission]:
        """Take one encoder frame, (joiner,)."""
        found: list[Emission] = []
        while len(found) < _MOST_A_FRAME:
            if (unit := int(self._network.join(encoded, self._predicted).argmax())) == BLANK:
                break
            found.append(Emission(unit, frame))
            self._predicted, self._hidden = _predict(self._network, [unit], self._hidden)
        return found

    def finish(self) -> list[Emission]:
        return []


class Beam:
    """Hypotheses hold only their last `_PATIENCE` frames of units, so memory stays constant."""

    def __init__(self, network: Transducer, width: int) -> None:
        self._network, self._width = network, width
        predicted, hidden = _predict(network, [BLANK], None)
        self._guesses = [_Guess(0.0, (), predicted[0], hidden)]

    def step(self, encoded: Tensor, frame: int) -> list[Emission]:
        """Take one encoder frame, (joiner,)."""
        ended: dict[tuple[int, ...], _Guess] = {}  # those that have taken this frame's blank
        going = self._guesses
        for _ in range(_MOST_A_FRAME + 1):
            scores = self._network.join(encoded, torch.stack([g.predicted for g in going]))
            scores += scores.new_tensor([guess.score for guess in going])[:, None]
            for guess, score in zip(going, scores[:, BLANK].tolist(), strict=True):
                ended[guess.units] = _merged(guess._replace(score=score), ended.get(guess.units))
            ranked = sorted(ended.values(), key=lambda guess: -guess.score)[: self._width]
            floor = ranked[0].score - _MARGIN
            if len(ranked) == self._width:
                floor = max(floor, ranked[-1].score)
            if not (going := self._extended(going, scores, floor, frame)):
                break
        return self._settle([guess for guess in ranked if guess.score >= floor], frame)

    def finish(self) -> list[Emission]:
        return list(self._guesses[0].pending)

    def _extended(
        self, going: list[_Guess], scores: Tensor, floor: float, frame: int
    ) -> list[_Guess]:
        """The best hypotheses that are one unit longer."""
        scores[:, BLANK] = -torch.inf
        best, places = scores.flatten().topk(min(self._width, scores.numel()))
        chosen = [
            (score, going[place // scores.shape[1]], place % scores.shape[1])
            for score, place in zip(best.tolist(), places.tolist(), strict=True)
            if score > floor
        ]
        if not chosen:
            return []
        h, c = (torch.cat([guess.hidden[k] for _, guess, _ in chosen], 1) for k in (0, 1))
        predicted, (h, c) = _predict(self._network, [unit for *_, unit in chosen], (h, c))
        return [
            _Guess(
                score,
                (*guess.pending, Emission(unit, frame)),
                predicted[n],
                (h[:, n : n + 1], c[:, n : n + 1]),
            )
            for n, (score, guess, unit) in enumerate(chosen)
        ]

    def _settle(self, ranked: list[_Guess], frame: int) -> list[Emission]:
        """Hand over what has waited long enough, and what all hypotheses that remain agree on."""
        best = ranked[0]
        due = sum(emission.frame <= frame - _PATIENCE for emission in best.pending)
        ranked = [
            guess
            for guess in ranked
            if guess.units[:due] == best.units[:due]
            and all(emission.frame > frame - 2 * _PATIENCE for emission in guess.pending[due:])
        ]
        columns = zip(*(guess.units for guess in ranked), strict=False)
        agreed = len(list(itertools.takewhile(lambda units: len(set(units)) == 1, columns)))
        self._guesses = [
            guess._replace(score=guess.score - best.score, pending=guess.pending[agreed:])
            for guess in ranked
        ]
        return list(best.pending[:agreed])


def _merged(guess: _Guess, twin: _Guess | None) -> _Guess:
    """Two alignments of the same units are one hypothesis, with the likelier one's times."""
    if twin is None:
        return guess
    likelier = guess if guess.score > twin.score else twin
    return likelier._replace(score=float(np.logaddexp(guess.score, twin.score)))
