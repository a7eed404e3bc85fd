"""A word with its speaker and its times."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Speaker = Literal["self", "other"]
SPEAKERS: tuple[Speaker, Speaker] = ("self", "other")


@dataclass(frozen=True, slots=True)
class Word:
    """Times are seconds from the start of the recording."""

    text: str
    speaker: Speaker
    start: float
    end: float
    emitted: float | None = None  # the audio that a stream had consumed when the word came out


def spread(text: str, speaker: Speaker, start: float, end: float) -> list[Word]:
    """The words of a passage that is timed only as a whole, each given time by its length."""
    parts = text.split()
    total, done, words = sum(len(part) + 1 for part in parts), 0, []
    for part in parts:
        before, done = done, done + len(part) + 1
        begins, ends = (start + (end - start) * (letters / total) for letters in (before, done))
        words.append(Word(part, speaker, begins, end if done == total else ends))
    return words


def turns(
    words: Iterable[Word], *, pause_s: float = 1.0, letters: int | None = None
) -> list[list[Word]]:
    """Each speaker's words in runs, which end at a pause or at `letters`, in order of their start.

    A run goes on while the other speaker talks over it, so overlapped sentences stay whole.
    """
    runs: list[list[Word]] = []
    open_runs: dict[str, tuple[list[Word], int]] = {}
    for word in words:
        run, length = open_runs.get(word.speaker, ([], 0))
        length += len(word.text) + 1
        if (
            not run
            or word.start - run[-1].end > pause_s
            or (letters and length > letters + 1)
            or (runs[-1] is not run and run[-1].end <= runs[-1][0].start <= word.start)
        ):
            run, length = [], len(word.text) + 1
            runs.append(run)
        run.append(word)
        open_runs[word.speaker] = run, length
    return sorted(runs, key=lambda run: run[0].start)
