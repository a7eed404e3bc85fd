"""Outputs are written whole or not at all, and never over an input."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from echofold.errors import EchofoldError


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


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """A temporary file beside `path`, which takes its place only if the block ends well."""
    path = path.resolve()
    draft = path.with_name(f".{secrets.token_hex(6)}.part{path.suffix}")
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
