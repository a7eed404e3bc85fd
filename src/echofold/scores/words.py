"""The word error rate of each speaker with speaker-attribution errors, and the words' latency."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass
from typing import Any

import numpy as np

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.scores.alignment import NONE, align
from echofold.scores.spelling import normalised
from echofold.transcripts.words import SPEAKERS, Word

MOST_WORDS = 250_000  # a day of talk without a pause


@dataclass(frozen=True)
class Errors:
    """One speaker's counts."""

    words: int = 0  # in the reference
    substitutions: int = 0
    insertions: int = 0
    deletions: int = 0
    attributions: int = 0  # this speaker's words given to the other one, spelled right or not

    def __add__(self, more: "Errors") -> "Errors":
        return Errors(*(a + b for a, b in zip(astuple(self), astuple(more), strict=True)))

    @property
    def errors(self) -> int:
        return self.substitutions + self.insertions + self.deletions + self.attributions

    @property
    def wer(self) -> float | None:
        """In percent, or None for a speaker who said nothing."""
        return 100 * self.errors / self.words if self.words else None

    @property
    def sa(self) -> float | None:
        """The part of `wer` that is attribution errors."""
        return 100 * self.attributions / self.words if self.words else None


@dataclass(frozen=True)
class Score:
    """`score["self"]` and `score["other"]` are each speaker's `Errors`."""

    speakers: dict[str, Errors]
    latencies_s: tuple[float, ...]  # from each right word's true end until it came out

    def __getitem__(self, speaker: str) -> Errors:
        return self.speakers[speaker]

    @classmethod
    def pooled(cls, scores: Iterable["Score"]) -> "Score":
        """Over all their words, so that a long recording weighs more than a short one."""
        scores = list(scores)
        return cls(
            {speaker: sum((each[speaker] for each in scores), Errors()) for speaker in SPEAKERS},
            tuple(latency for each in scores for latency in each.latencies_s),
        )

    def summary(self) -> dict[str, Any]:
        """As plain data, for JSON."""
        speakers = {
            speaker: {"wer": own.wer, "sa": own.sa, **asdict(own)}
            for speaker, own in self.speakers.items()
        }
        if not self.latencies_s:
            return {**speakers, "latency_s": None}
        median, late = np.percentile(self.latencies_s, [50, 90]).tolist()
        mean, spread = float(np.mean(self.latencies_s)), float(np.std(self.latencies_s))
        latency = {"mean": mean, "median": median, "p90": late, "std": spread}
        return {**speakers, "latency_s": latency}


def score(
    reference: Iterable[Word], hypothesis: Iterable[Word], *, normalise: str = "basic"
) -> Score:
    """Align the words once, and count each error against the speaker who said the word.

    An insertion counts against the speaker that it was given to. `normalise` is "basic" (no letter
    case or punctuation), "english" (Whisper's rules for numbers and spellings too) or "none".
    """
    said, heard = normalised(reference, normalise), normalised(hypothesis, normalise)
    if (longest := max(len(said), len(heard))) > MOST_WORDS:
        raise EchofoldError(
            f"a transcript has {longest} words, over the limit of {MOST_WORDS}; score it in parts"
        )
    numbers: dict[str, int] = {}
    pairs = align(*_numbered(said, numbers), *_numbered(heard, numbers))
    counts = {speaker: Counter[str]() for speaker in SPEAKERS}
    timed, latencies = any(word.end for word in said), []
    for said_at, heard_at in pairs.tolist():
        if said_at == NONE:
            counts[heard[heard_at].speaker]["insertions"] += 1
            continue
        truth = said[said_at]
        own = counts[truth.speaker]
        own["words"] += 1
        if heard_at == NONE:
            own["deletions"] += 1
        elif (guess := heard[heard_at]).speaker != truth.speaker:
            own["attributions"] += 1
        elif guess.text != truth.text:
            own["substitutions"] += 1
        elif timed and guess.emitted is not None:
            latencies.append(guess.emitted - truth.end)
    return Score({speaker: Errors(**own) for speaker, own in counts.items()}, tuple(latencies))


def _numbered(words: list[Word], numbers: dict[str, int]) -> tuple[Signal, Signal]:
    return (
        np.array([numbers.setdefault(word.text, len(numbers)) for word in words], np.int64),
        np.array([SPEAKERS.index(word.speaker) for word in words], np.int64),
    )
