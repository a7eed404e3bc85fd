"""The formats with one record a line: plain text, and the words of CHiME-8's MMCSG task."""

from collections.abc import Iterator

from echofold.errors import EchofoldError
from echofold.transcripts import fields
from echofold.transcripts.words import SPEAKERS, Word, spread, turns


def to_text(words: list[Word]) -> str:
    return "".join(f"{turn[0].speaker}: {fields.one_line(turn)}\n" for turn in turns(words))


def from_text(text: str) -> Iterator[Word]:
    """Plain text has no times, so they are all zero."""
    for place, line in _filled(text):
        with fields.at(place):
            name, colon, said = line.partition(":")
            if not colon:
                raise EchofoldError("a line must begin with `self:` or `other:`")
            yield from spread(said, fields.speaker(name), 0.0, 0.0)


def to_mmcsg(words: list[Word]) -> str:
    """The second column is the time at which a word came out, or its end if that is unknown."""
    return "".join(
        f"{word.start:.3f}\t{word.end if word.emitted is None else word.emitted:.3f}\t"
        f"{part}\t{SPEAKERS.index(word.speaker)}\n"
        for word in words
        for part in fields.one_line([word]).split()
    )


def from_mmcsg(text: str) -> Iterator[Word]:
    for place, line in _filled(text):
        with fields.at(place):
            columns = line.split()
            if line.startswith('"'):  # a spreadsheet has quoted every cell
                columns = [column.strip('"') for column in columns]
            if len(columns) < 4:
                raise EchofoldError("a line must hold start, end, word and speaker, between tabs")
            start, end = map(fields.seconds, columns[:2])
            speaker = fields.speaker(columns[-1])
        yield from (Word(part, speaker, start, end, end) for part in columns[2:-1])


def _filled(text: str) -> Iterator[tuple[str, str]]:
    return ((f"line {n}", line) for n, line in enumerate(text.split("\n"), 1) if line.strip())
