"""Talkers drawn from folders of speech."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr

from echofold.audio import files
from echofold.audio.levels import Signal
from echofold.errors import EchofoldError

_LONGEST_S = 120  # of a file that is used, which bounds the cache below


def audio_files(folders: Sequence[Path]) -> list[Path]:
    """Every audio file at any depth, in a fixed order."""
    found: list[Path] = []
    for folder in folders:
        if not folder.is_dir():
            raise EchofoldError(f"{folder} is not a folder")
        paths = (path for path in folder.rglob("*") if not path.name.startswith("."))
        inside = sorted(
            p for p in paths if p.suffix.lower() in files.READABLE_SUFFIXES and p.is_file()
        )
        if not inside:
            raise EchofoldError(
                f"{folder} holds no audio files ({', '.join(files.READABLE_SUFFIXES)})"
            )
        found += inside
    return found


class Corpus:
    """A `Voice`: each call gives a stretch of one file, at a slightly changed pitch and pace."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = list(paths)

    def __call__(self, rng: np.random.Generator, samples: int, rate: int) -> Signal:
        speech, stored_rate = _decoded(self.paths[rng.integers(len(self.paths))])
        source_rate = stored_rate * rng.choice([0.85, 0.92, 1, 1, 1.08, 1.18])
        needed = round(samples * source_rate / rate) + 8
        stretch = np.resize(np.roll(speech, -rng.integers(len(speech))), needed)
        return np.asarray(
            soxr.resample(stretch.astype(np.float32), source_rate, rate)[:samples], np.float64
        )


@functools.lru_cache(maxsize=4096)
def _decoded(path: Path) -> tuple[Signal, int]:
    track = files.read(path).track
    speech = track.read(0, min(track.samples, _LONGEST_S * track.rate)).mean(1)
    if not np.ptp(speech):
        raise EchofoldError(f"{path} is silent")
    return (speech / np.abs(speech).max()).astype(np.float16), track.rate
