"""Where a device's microphones are. Metres from the head's centre: x forward, y left, z up."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from echofold.audio.blocks import wrong_channels
from echofold.audio.levels import Signal
from echofold.errors import EchofoldError

Point = tuple[float, float, float]

MOST_MICS = 16
_REACH_M = 0.5  # of anything worn; a larger number is in another unit
_APART_M = 0.001
_LARGEST_FILE_BYTES = 1 << 16
_ROWS = ("mic", "mouth", "loudspeaker")


@dataclass(frozen=True)
class Geometry:
    """Microphones in the order of the audio's channels, the wearer's mouth and loudspeakers."""

    mics: tuple[Point, ...]
    mouth: Point = (0.10, 0.0, -0.04)
    loudspeakers: tuple[Point, ...] = ((0.015, 0.080, 0.025), (0.015, -0.087, 0.025))
    name: str = "the array"

    def __post_init__(self) -> None:
        if not 2 <= len(self.mics) <= MOST_MICS:
            raise EchofoldError(
                f"{self.name} must have 2 to {MOST_MICS} microphones, not {len(self.mics)}"
            )
        points = np.array([*self.mics, self.mouth, *self.loudspeakers], float)
        if not np.abs(points).max() <= _REACH_M:
            raise EchofoldError(
                f"{self.name} has a coordinate of {np.abs(points).max():g}: positions are in "
                f"metres, within {_REACH_M} of the head's centre"
            )
        gaps = np.linalg.norm(points[:, None] - points[: self.channels], axis=2)
        if np.count_nonzero(gaps < _APART_M) > self.channels:
            raise EchofoldError(f"{self.name} has a microphone within 1 mm of another position")

    @property
    def channels(self) -> int:
        return len(self.mics)

    @property
    def positions(self) -> Signal:
        """(mics, 3)"""
        return np.array(self.mics, float)

    @property
    def front(self) -> int:
        """The foremost microphone. Beams and separated talkers sound as they do there."""
        return int(self.positions[:, 0].argmax())

    @property
    def rear(self) -> list[int]:
        """The microphone nearest each loudspeaker, where the signal-to-echo ratio is taken."""
        gaps = np.linalg.norm(np.array(self.loudspeakers)[:, None] - self.positions, axis=2)
        return sorted(set(gaps.argmin(1).tolist()))

    def check(self, name: str, block: Signal) -> None:
        if block.shape[1] != self.channels:
            raise wrong_channels(name, block, f"{self.name} has {self.channels} microphones")


Array = Geometry | str | os.PathLike[str]

# Project Aria's microphones. The mouth and the loudspeakers are estimates.
_NOSE = (0.1059, 0.0074, 0.0507)
_LOWER_LEFT, _LOWER_RIGHT = (0.0995, 0.0449, 0.0076), (0.0995, -0.0476, 0.0068)
_FRONT = ((0.0928, 0.0641, 0.0512), (0.0993, -0.0566, 0.0522))  # left, right
_REAR = ((-0.0048, 0.0775, 0.0349), (-0.0042, -0.0845, 0.0335))
PRESETS = {
    "glasses5": Geometry((_NOSE, *_FRONT, *_REAR), name="glasses5"),
    "aria": Geometry((_LOWER_RIGHT, _NOSE, _LOWER_LEFT, *_FRONT, *_REAR[::-1]), name="aria"),
}


def load_geometry(array: Array) -> Geometry:
    """A preset by name, or a text file of `[mic|mouth|loudspeaker] x y z` lines."""
    if isinstance(array, Geometry):
        return array
    if not isinstance(array, str | os.PathLike):
        raise EchofoldError(f"array must be a name or a file, not {type(array).__name__}")
    if isinstance(array, str) and array.lower() in PRESETS:
        return PRESETS[array.lower()]
    path = Path(array)
    if not path.is_file():
        raise EchofoldError(f"the array {path} is neither a file nor one of {', '.join(PRESETS)}")
    if path.stat().st_size > _LARGEST_FILE_BYTES:
        raise EchofoldError(f"{path} is over 64 KiB, too large for a geometry")
    try:
        return parse_geometry(path.read_text("utf-8-sig"), str(path))
    except UnicodeError as error:
        raise EchofoldError(f"{path} is not UTF-8 text") from error


def parse_geometry(text: str, name: str) -> Geometry:
    rows: dict[str, list[Point]] = {kind: [] for kind in _ROWS}
    for number, line in enumerate(text.splitlines(), 1):
        fields = re.findall(r'[^\s,;"]+', line.partition("#")[0].lower().replace("−", "-"))
        if not fields or fields[-3:] == ["x", "y", "z"]:
            continue
        kind = fields.pop(0) if fields[0] in rows else "mic"
        try:
            x, y, z = map(float, fields)
        except ValueError as error:
            raise EchofoldError(
                f"{name}, line {number}: expected mic, mouth or loudspeaker and three numbers "
                f"with decimal points, not {line[:80]!r}"
            ) from error
        rows[kind].append((x, y, z))
    if len(rows["mouth"]) > 1:
        raise EchofoldError(f"{name} has {len(rows['mouth'])} mouths")
    mouth = rows["mouth"][0] if rows["mouth"] else Geometry.mouth
    loudspeakers = tuple(rows["loudspeaker"]) or Geometry.loudspeakers
    return Geometry(tuple(rows["mic"]), mouth, loudspeakers, name)
