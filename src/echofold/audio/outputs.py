"""Outputs are written whole or not at all, and never over an input."""

import os
import re
import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from echofold.errors import EchofoldError

_DRAFT = re.compile(r"\.([0-9a-f]{8})[0-9a-f]{12}\.part.*")


def same_file(one: Path, other: Path) -> bool:
    """Also through links, and where the file system ignores letter case."""
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, an output that cannot or must not be written."""
    if any(same_file(path, source) for source in inputs):
        raise EchofoldError(f"the output {path} is also an input; choose another name")
    if path.exists() and not path.is_file():
        raise EchofoldError(f"the output {path} is a folder or a device; name a file")
    if not path.parent.is_dir():
        raise EchofoldError(f"cannot write {path}: there is no folder {path.parent}")


def check_outputs(paths: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """`check_output` for those that are given, which must also differ from one another."""
    chosen, sources = [path for path in paths if path], [path for path in inputs if path]
    for index, path in enumerate(chosen):
        check_output(path, sources)
        if any(same_file(path, other) for other in chosen[:index]):
            raise EchofoldError(f"{path} is named as two outputs")


def check_apart(paths: Iterable[Path], inputs: Iterable[Path]) -> None:
    """For many files at once: no output is an input."""
    sources = {_identity(path) for path in inputs}
    for path in paths:
        if _identity(path) in sources:
            raise EchofoldError(f"the output {path} is also an input; choose another folder")


def remove_drafts(paths: Iterable[Path]) -> None:
    """Those of `paths` that killed processes left behind."""
    tags: dict[Path, set[str]] = {}
    for path in map(Path.resolve, paths):
        tags.setdefault(path.parent, set()).add(_tag(path))
    for folder, own in tags.items():
        for draft in folder.glob(".*.part*"):
            if (match := _DRAFT.fullmatch(draft.name)) and match[1] in own:
                draft.unlink(missing_ok=True)


def _identity(path: Path) -> object:
    try:
        return path.stat()[1:3]  # its inode and its device
    except OSError:
        return path.resolve()


def _tag(path: Path) -> str:
    return f"{zlib.crc32(os.fsencode(path.name)):08x}"


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """A temporary file beside `path`, which takes its place only if the block ends well."""
    path = path.resolve()
    draft = path.with_name(f".{_tag(path)}{secrets.token_hex(6)}.part{path.suffix.lower()}")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise EchofoldError(f"cannot write {path}: {error.strerror}") from error
    try:
        if path.exists():
            draft.chmod(path.stat().st_mode)  # a private file stays private
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
