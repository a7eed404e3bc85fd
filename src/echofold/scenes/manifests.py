"""Lhotse manifests, read as the JSON they are: Lhotse itself would run a source's command."""

import gzip
import json
import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from echofold.errors import EchofoldError
from echofold.scenes.utterance import Timed, Utterance

Entry = dict[str, Any]


def read_manifest(path: Path) -> list[Utterance]:
    """Cuts, or supervisions with `recordings` in place of that word in a file beside them."""
    found: list[Utterance] = []
    recordings: dict[str, Entry] = {}
    for number, entry in _entries(path):
        try:
            if "recording_id" in entry:
                recordings = recordings or _recordings_beside(path)
                found.append(_utterance(entry, recordings[entry["recording_id"]], 0, path))
            else:
                recording, start_s = entry["recording"], entry["start"]
                found += [
                    _utterance(supervision, recording, start_s, path)
                    for supervision in entry["supervisions"]
                ]
        except EchofoldError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise EchofoldError(
                f"{path}, line {number} is not a Lhotse supervision, or a cut of one recording "
                f"({type(error).__name__}: {error})"
            ) from error
    if not found:
        raise EchofoldError(f"{path} holds no supervisions")
    return found


def _entries(path: Path) -> Iterator[tuple[int, Any]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    number = 0
    try:
        with opener(path, "rt", encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield number, json.loads(line)
    except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        raise EchofoldError(
            f"cannot read {path} as JSON lines, near line {max(number, 1)}: {error}"
        ) from error


def _recordings_beside(path: Path) -> dict[str, Entry]:
    beside = path.with_name(path.name.replace("supervisions", "recordings"))
    if beside == path or not beside.is_file():
        raise EchofoldError(
            f"{path} holds supervisions, so it needs a manifest of recordings beside it, named "
            "with 'recordings' in place of 'supervisions'"
        )
    return {entry["id"]: entry for _, entry in _entries(beside)}


def _utterance(supervision: Entry, recording: Entry, offset_s: float, manifest: Path) -> Utterance:
    channel = supervision.get("channel", 0)
    channel = channel[0] if isinstance(channel, list) else channel
    source = {n: source for source in recording["sources"] for n in source["channels"]}[channel]
    if source["type"] != "file" or recording.get("transforms"):
        raise EchofoldError(
            f"{manifest}: recording {recording['id']!r} is not a plain file; "
            "commands, URLs and transforms are not followed"
        )
    start_s = float(offset_s + supervision["start"])
    end_s = start_s + supervision["duration"]
    if not 0 <= start_s < end_s < math.inf:
        raise ValueError(f"it runs from {start_s} to {end_s} s")
    words = None
    if items := (supervision.get("alignment") or {}).get("word"):
        # Alignments are timed from the start of the recording, even within a cut.
        words = tuple(
            Timed(str(text), at - start_s, at + length - start_s)
            for text, at, length, *_ in items
            if text
        )
    path, text = Path(source["source"]), supervision.get("text")
    return Utterance(
        path if path.exists() else manifest.parent / path,
        str(supervision.get("speaker") or recording["id"]),
        None if text is None else str(text),
        words,
        (start_s, end_s),
        source["channels"].index(channel),
    )
