"""The checks that every transcript format applies to a field, in and out."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

from echofold.errors import EchofoldError
from echofold.transcripts.words import SPEAKERS, Speaker, Word

_NAMES: dict[str, Speaker] = {
    name: speaker for n, speaker in enumerate(SPEAKERS) for name in (speaker, f"{n}", f"{n}.0")
}
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_LATEST_S = 1e10  # leaves room for times counted from 1970


def speaker(name: object) -> Speaker:
    if (known := _NAMES.get(str(name).strip().lower())) is None:
        raise EchofoldError(f"the speaker must be self (0) or other (1), not {name!r:.40}")
    return known


def seconds(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not abs(number) < _LATEST_S:
        raise EchofoldError(f"a time must be a number of seconds, such as 1.25, not {value!r:.40}")
    return number


def text(value: object) -> str:
    if not isinstance(value, str):
        raise EchofoldError(f"words must be text, not {value!r:.40}")
    return value


def one_line(words: list[Word]) -> str:
    """With no character that could end a line or a field, or steer a terminal."""
    return " ".join(_CONTROLS.sub(" ", " ".join(word.text for word in words)).split())


@contextmanager
def at(place: str) -> Iterator[None]:
    """Say where in a file an error lies."""
    try:
        yield
    except EchofoldError as error:
        raise EchofoldError(f"{place}: {error}") from None
