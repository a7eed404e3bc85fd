"""The JSON formats: our own, which keeps everything, and meeteval's SegLST."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any

from echofold.errors import EchofoldError
from echofold.transcripts import fields
from echofold.transcripts.words import Word, spread

_FORMAT, _VERSION = "echofold-transcript", 1


def to_json(words: list[Word]) -> str:
    records = _listed([dataclasses.asdict(word) for word in words])
    return f'{{"format": "{_FORMAT}", "version": {_VERSION}, "words": {records}}}\n'


def to_seglst(words: list[Word], session: str) -> str:
    """One segment a word, which keeps the times that meeteval's tcpWER uses."""
    segments = [
        {
            "session_id": session,
            "speaker": word.speaker,
            "start_time": round(float(word.start), 3),
            "end_time": round(float(word.end), 3),
            "words": word.text,
        }
        for word in words
    ]
    return _listed(segments) + "\n"


def from_json(text: str) -> Iterator[Word]:
    """Either format: both go by the name `.json`, and a SegLST is a list."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise EchofoldError(f"it is not JSON: {error}") from None
    if isinstance(content, list):
        return _from_seglst(content)
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise EchofoldError(f'it is neither a SegLST nor marked "format": "{_FORMAT}"')
    if (version := content.get("version")) != _VERSION:
        raise EchofoldError(
            f"it has format version {version!r:.20}, but this release reads version {_VERSION}"
        )
    if not isinstance(content.get("words"), list):
        raise EchofoldError('it has no list of "words"')
    return _from_words(content["words"])


def _from_words(records: list[Any]) -> Iterator[Word]:
    for number, record in enumerate(records, 1):
        with fields.at(f"word {number}"):
            text, speaker, start, end = _values(record, "text", "speaker", "start", "end")
            emitted = record.get("emitted")
            yield Word(
                fields.text(text),
                fields.speaker(speaker),
                fields.seconds(start),
                fields.seconds(end),
                None if emitted is None else fields.seconds(emitted),
            )


def _from_seglst(segments: list[Any]) -> Iterator[Word]:
    for number, segment in enumerate(segments, 1):
        with fields.at(f"segment {number}"):
            text, speaker = _values(segment, "words", "speaker")
            if segment.get("session_id") != segments[0].get("session_id"):
                raise EchofoldError("a second session begins; give each session its own file")
            start, end = (fields.seconds(segment.get(k, 0)) for k in ("start_time", "end_time"))
            yield from spread(fields.text(text), fields.speaker(speaker), start, end)


def _values(record: Any, *keys: str) -> list[Any]:
    if missing := [key for key in keys if not isinstance(record, dict) or key not in record]:
        raise EchofoldError(f'it has no "{missing[0]}"')
    return [record[key] for key in keys]


def _listed(records: list[dict[str, Any]]) -> str:
    """One record a line."""
    return "[" + ",".join(f"\n  {json.dumps(record, default=float)}" for record in records) + "\n]"
