"""Transcript files in and out, in the format that their name or the caller gives."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from echofold.audio.outputs import whole
from echofold.errors import EchofoldError
from echofold.transcripts import fields, lines, records, subtitles
from echofold.transcripts.words import Word

_READERS: dict[str, Callable[[str], Iterator[Word]]] = {
    "text": lines.from_text,
    "json": records.from_json,
    "srt": subtitles.from_srt,
    "vtt": subtitles.from_vtt,
    "seglst": records.from_json,
    "mmcsg": lines.from_mmcsg,
}
_WRITERS: dict[str, Callable[[list[Word]], str]] = {
    "text": lines.to_text,
    "json": records.to_json,
    "srt": subtitles.to_srt,
    "vtt": subtitles.to_vtt,
    "mmcsg": lines.to_mmcsg,
}
SUFFIXES = {
    "text": ".txt",
    "seglst": ".seglst.json",  # before .json, which it ends in
    "json": ".json",
    "srt": ".srt",
    "vtt": ".vtt",
    "mmcsg": ".tsv",
}
FORMATS = tuple(_READERS)
_LARGEST_BYTES = 2**26  # several days of talk in the wordiest format


def format_of(path: Path, format: str | None = None) -> str:
    """`format` if it is given, else the one that the name implies. MMCSG's own have no suffix."""
    if format is not None:
        return _known(format)
    for name, suffix in SUFFIXES.items():
        if path.name.lower().endswith(suffix):
            return name
    if not path.suffix:
        return "mmcsg"
    raise EchofoldError(
        f"cannot tell the format of {path}: its name must end in {', '.join(SUFFIXES.values())}"
    )


def session_of(path: Path) -> str:
    """The name without a transcript's suffix."""
    seglst = SUFFIXES["seglst"]
    return path.name[: -len(seglst)] if path.name.lower().endswith(seglst) else path.stem


def render(words: Iterable[Word], format: str = "text", *, session: str = "session") -> str:
    """`session` names the recording in a SegLST."""
    if (format := _known(format)) == "seglst":
        return records.to_seglst(list(words), session)
    return _WRITERS[format](list(words))


def parse(text: str, format: str) -> list[Word]:
    return list(_READERS[_known(format)](text))


def write(path: Path | str, words: Iterable[Word], format: str | None = None) -> None:
    path = Path(path)
    text = render(words, format_of(path, format), session=session_of(path))
    with whole(path) as draft:
        draft.write_text(text, encoding="utf-8")


def read(path: Path | str, format: str | None = None) -> list[Word]:
    path = Path(path)
    if not path.is_file():
        raise EchofoldError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    format = format_of(path, format)
    with fields.at(f"cannot read {path} as {format}"):
        if path.stat().st_size > _LARGEST_BYTES:
            raise EchofoldError(f"it is over the limit of {_LARGEST_BYTES >> 20} MiB")
        try:
            return parse(path.read_text(encoding="utf-8-sig"), format)
        except UnicodeDecodeError:
            raise EchofoldError("it is not UTF-8 text; save it as that") from None


def _known(format: str) -> str:
    if format.lower() not in FORMATS:
        raise EchofoldError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    return format.lower()
