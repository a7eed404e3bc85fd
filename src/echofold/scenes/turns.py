"""Who says what and when, before any room."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr

from echofold.audio.levels import Signal, at_level, gain
from echofold.scenes.corpus import decoded
from echofold.scenes.devices import colour
from echofold.scenes.heads import RATE
from echofold.scenes.utterance import Timed, Utterance
from echofold.transcripts.words import Speaker

Range = tuple[float, float]

_TRIES = 4  # at finding an utterance short enough for the time that is left
_FADE = RATE // 50
_TAIL = RATE // 2  # lets the last turn's reverberation die


@dataclass(frozen=True)
class Turn:
    speaker: Speaker
    start_s: float
    end_s: float
    text: str | None  # None for an excerpt, or where the corpus has no text
    words: tuple[Timed, ...] | None  # timed from the start of the conversation, if known
    utterance: Utterance


class Voice:
    """One speaker. With `disguised`, at a pitch, pace and timbre of this conversation's own."""

    def __init__(
        self, rng: np.random.Generator, utterances: Sequence[Utterance], disguised: bool
    ) -> None:
        self._rng, self._disguised = rng, disguised
        self._utterances, self._unsaid = utterances, list[int]()
        self.pace = rng.choice([0.85, 0.9, 0.95, 1, 1, 1.05, 1.1, 1.2]) if disguised else 1.0
        self._timbre = int(rng.integers(2**32))

    def say(self, excerpt_s: Range | None = None) -> tuple[Utterance, Signal]:
        """The next utterance or an excerpt of it, (samples,) of unit RMS."""
        self._unsaid = self._unsaid or self._rng.permutation(len(self._utterances)).tolist()
        utterance = self._utterances[self._unsaid.pop()]
        speech = decoded(utterance)
        if excerpt_s:
            length = min(round(self._rng.uniform(*excerpt_s) * RATE), len(speech))
            starts = self._rng.integers(len(speech) - length + 1, size=2)
            excerpts = (speech[at : at + length].astype(np.float32) for at in starts)
            speech = max(excerpts, key=lambda audio: float(audio @ audio))  # not a pause
            speech *= np.minimum(np.minimum(np.arange(length), np.arange(length)[::-1]) / _FADE, 1)
        speech = speech.astype(np.float32)
        if self._disguised:
            speech = soxr.resample(speech, RATE * self.pace, RATE, "LQ" if self.pace < 1 else "MQ")
            speech = colour(np.random.default_rng(self._timbre), speech, RATE, 2.5)
        return utterance, at_level(speech, 1).astype(np.float32)

    def monologue(self, samples: int) -> Signal:
        said = [self.say()[1]]
        said[0] = said[0][self._rng.integers(len(said[0]) // 2 + 1) :]
        while sum(map(len, said)) < samples:
            said.append(self.say()[1])
        return np.concatenate(said)[:samples]


def take_turns(
    rng: np.random.Generator,
    voices: dict[Speaker, Voice],
    *,
    turns: int,
    length_s: float | None,
    gap_s: Range,
    excerpt_s: Range | None,
) -> tuple[list[Turn], dict[Speaker, Signal], int]:
    """The turns, each speaker's dry track (samples,) and its length.

    Turns stop at `length_s`, and an excerpt is cut there. A whole first utterance may run over.
    """
    limit = np.inf if length_s is None else round(length_s * RATE)
    order: list[Speaker] = rng.permutation(list(voices)).tolist()
    placed: list[tuple[Turn, int, Signal]] = []
    start, free_at = round(rng.uniform(0.1, 1) * RATE), dict.fromkeys(voices, 0)
    for index in range(turns if voices else 0):
        speaker = order[index % len(order)]
        start, voice = max(start, free_at[speaker]), voices[speaker]
        offers = (voice.say(excerpt_s) for _ in range(_TRIES))
        fitting = (o for o in offers if excerpt_s or start + len(o[1]) + _TAIL // 2 <= limit)
        offer = next(fitting, None) or (None if placed else voice.say())
        if offer is None or (placed and start >= limit):
            break
        utterance, speech = offer
        if excerpt_s:
            speech = speech[: int(max(min(limit - start, len(speech)), 0))]
        turn = _turn(speaker, utterance, start, len(speech), None if excerpt_s else voice.pace)
        placed.append((turn, start, speech * gain(rng.uniform(-3, 3))))
        free_at[speaker] = start + len(speech) + RATE // 10
        start += max(len(speech) + round(rng.uniform(*gap_s) * RATE), len(speech) // 3)

    last = max((start + len(speech) for _, start, speech in placed), default=0)
    samples = int(limit) if last <= limit < np.inf else last + _TAIL
    tracks = {turn.speaker: np.zeros(samples, np.float32) for turn, _, _ in placed}
    for turn, start, speech in placed:
        tracks[turn.speaker][start : start + len(speech)] += speech
    return [turn for turn, _, _ in placed], tracks, samples


def _turn(speaker: Speaker, said: Utterance, start: int, samples: int, pace: float | None) -> Turn:
    at, words = start / RATE, None
    if pace and said.words is not None:
        words = tuple(Timed(text, at + a / pace, at + b / pace) for text, a, b in said.words)
    return Turn(speaker, at, at + samples / RATE, said.text if pace else None, words, said)
