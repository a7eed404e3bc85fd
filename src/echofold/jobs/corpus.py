"""The recordings in a folder or a manifest."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from echofold.audio.files import READABLE_SUFFIXES
from echofold.errors import EchofoldError

MANIFEST_SUFFIXES = (".csv", ".tsv", ".jsonl")
# The word that stands for each part where the microphone's file has "mic".
_WORDS = {"ref": ("ref", "lpb"), "talker": ("talker",), "echo": ("echo",)}
_MIC = re.compile(r"(?<![^-_. ])mic(?![^-_. ])", re.IGNORECASE)
# The AEC Challenge's synthetic set has a folder for each part.
_CHALLENGE_MIC = "nearend_mic_signal/nearend_mic_"
_CHALLENGE = {
    "ref": "farend_speech/farend_speech_",
    "talker": "nearend_speech/nearend_speech_",
    "echo": "echo_signal/echo_",
}


class Recording(NamedTuple):
    name: str  # a relative path with no suffix, under which its results go
    mic: Path
    ref: Path | None = None
    talker: Path | None = None  # the truth, where it is known
    echo: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [path for path in self[1:] if isinstance(path, Path)]


def is_corpus(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in MANIFEST_SUFFIXES


def recordings(source: Path, skip: Path | None = None) -> list[Recording]:
    """In a fixed order. Files under the folder `skip` are results, and no recordings."""
    found = list(_in_folder(source, skip) if source.is_dir() else _in_manifest(source))
    if not found:
        raise EchofoldError(f"{source} holds no recordings")
    named: dict[str, Recording] = {}
    for recording in found:
        if (other := named.setdefault(recording.name.casefold(), recording)) is not recording:
            raise EchofoldError(f"{other.mic} and {recording.mic} would both be {recording.name}")
    return found


def _in_folder(folder: Path, skip: Path | None) -> Iterator[Recording]:
    """Files with the word "mic" in their names; if there are none, every audio file."""
    stems: dict[str, list[Path]] = {}
    inner = skip and skip.resolve().is_relative_to(folder.resolve())
    results = skip.resolve().relative_to(folder.resolve()).parts if skip and inner else ()
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        left_out = any(p.startswith(".") for p in parts) or (
            results and parts[: len(results)] == results
        )
        if path.suffix.lower() in READABLE_SUFFIXES and not left_out and path.is_file():
            stems.setdefault(_stem(path, folder).lower(), []).append(path)

    def partner(*names: str) -> Path | None:
        paths = [path for name in names for path in stems.get(name.lower(), [])]
        if len(paths) > 1:
            raise EchofoldError(
                f"{paths[0]} and {paths[1]} have one name; keep one, or use a manifest"
            )
        return paths[0] if paths else None

    paths = [path for alike in stems.values() for path in alike]
    mics = [path for path in paths if _MIC.search(path.stem)]
    for path in mics:
        stem = _stem(path, folder)
        if _CHALLENGE_MIC in stem:
            others = {k: partner(stem.replace(_CHALLENGE_MIC, v)) for k, v in _CHALLENGE.items()}
            yield Recording(stem.replace(_CHALLENGE_MIC, ""), path, **others)
            continue
        at = len(stem) - len(path.stem) + list(_MIC.finditer(path.stem))[-1].start()
        head, tail = stem[:at], stem[at + 3 :]
        others = {k: partner(*(head + word + tail for word in v)) for k, v in _WORDS.items()}
        name = (head[:-1] + tail) if head[-1:] not in "/" else (head + tail[1:]).rstrip("/")
        yield Recording(name or "recording", path, **others)
    if not mics:
        yield from (Recording(_stem(path, folder), path) for path in paths)


def _stem(path: Path, folder: Path) -> str:
    return path.relative_to(folder).with_suffix("").as_posix()


def _in_manifest(path: Path) -> Iterator[Recording]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")
        rows = list(_json_rows(lines) if path.suffix.lower() == ".jsonl" else _table_rows(lines))
    except (OSError, ValueError, RecursionError, csv.Error) as error:
        raise EchofoldError(f"cannot read {path} as a UTF-8 manifest: {error}") from error
    for number, row in rows:
        cells = {str(key).strip().lower(): str(value or "").strip() for key, value in row.items()}
        if not cells.get("mic") or any("\0" in cell for cell in cells.values()):
            raise EchofoldError(f"{path}, line {number}: it names no file under mic")
        files = {key: path.parent / cells[key] for key in Recording._fields[1:] if cells.get(key)}
        name = PurePosixPath(cells.get("name", "").replace("\\", "/") or files["mic"].stem)
        if name.is_absolute() or not name.parts or any(p[0] == "." or ":" in p for p in name.parts):
            raise EchofoldError(f"{path}, line {number}: {name} is no name inside a folder")
        yield Recording(str(name), **files)


def _json_rows(lines: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield number, {**json.loads(line)}
        except (TypeError, ValueError) as error:
            raise ValueError(f"line {number} is not a JSON object") from error


def _table_rows(lines: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """The header is the first line with a column "mic", whichever separator makes it one."""
    for first, line in enumerate(lines):
        for separator in sorted(",;\t|", key=line.count, reverse=True):
            dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
            header = [cell.strip().lower() for cell in next(csv.reader([line], **dialect), [])]
            if "mic" not in header:
                continue
            if any(header.count(column) > 1 for column in Recording._fields):
                raise ValueError(f"line {first + 1} names a column twice")
            for number, row in enumerate(csv.reader(lines[first + 1 :], **dialect), first + 2):
                if any(cell.strip() for cell in row[len(header) :]):
                    raise ValueError(f"line {number} has more cells than the header")
                if any(cell.strip() for cell in row) and row != header:
                    yield number, dict(zip(header, row, strict=False))
            return
    raise ValueError('it has no header with a column "mic"')
