"""Transcript files scored in pairs: two files, or two folders whose files are matched by name."""

from pathlib import Path
from typing import NamedTuple

from echofold.errors import EchofoldError
from echofold.scores.words import Score, score
from echofold.transcripts import files


class Pair(NamedTuple):
    """The files found for one recording. Anything but one of each is a fault of this pair alone."""

    name: str
    references: list[Path]
    hypotheses: list[Path]


def pairs(reference: Path, hypothesis: Path) -> list[Pair]:
    for path in (reference, hypothesis):
        if not path.exists():
            raise EchofoldError(f"{path} does not exist")
    if reference.is_dir() != hypothesis.is_dir():
        raise EchofoldError(f"give two files or two folders, not {reference} and {hypothesis}")
    if not reference.is_dir():
        return [Pair(files.session_of(reference), [reference], [hypothesis])]
    said, heard = _by_name(reference), _by_name(hypothesis)
    return [Pair(name, said.get(name, []), heard.get(name, [])) for name in sorted(said | heard)]


def score_pair(
    pair: Pair,
    *,
    normalise: str = "basic",
    reference_format: str | None = None,
    hypothesis_format: str | None = None,
) -> Score:
    reference = files.read(_only("reference", pair.references), reference_format)
    hypothesis = files.read(_only("hypothesis", pair.hypotheses), hypothesis_format)
    return score(reference, hypothesis, normalise=normalise)


def _by_name(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*")):
        inside = path.relative_to(folder)
        hidden = any(part.startswith(".") for part in inside.parts)
        if path.is_file() and not hidden and path.suffix.lower() in ("", *files.SUFFIXES.values()):
            found.setdefault(inside.with_name(files.session_of(path)).as_posix(), []).append(path)
    if not found:
        raise EchofoldError(f"{folder} holds no transcripts ({', '.join(files.SUFFIXES.values())})")
    return found


def _only(role: str, paths: list[Path]) -> Path:
    if not paths:
        raise EchofoldError(f"it has no {role}")
    if len(paths) > 1:
        raise EchofoldError(f"its {role} could be {' or '.join(map(str, paths))}; keep one")
    return paths[0]
