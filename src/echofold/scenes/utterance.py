"""One stretch of one person's speech in a corpus."""

from pathlib import Path
from typing import NamedTuple


class Timed(NamedTuple):
    """A word, in seconds from the start of its utterance."""

    text: str
    start_s: float
    end_s: float


class Utterance(NamedTuple):
    path: Path
    speaker: str
    text: str | None = None
    words: tuple[Timed, ...] | None = None  # where the corpus has alignments
    span_s: tuple[float, float] | None = None  # within the file; None for all of it
    channel: int = 0
