"""The one check of audio that a caller hands in, and the way back to the caller's type."""

import numbers
from typing import Any

import numpy as np

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError

RATES_HZ = (8000, 96000)
LARGEST_SAMPLE = 2.0**32  # floats on a 32-bit integer scale pass; their squares still fit float32
# For each integer type: its step, full scale, and least and greatest value. They are arrays
# because NumPy takes twice as long over a Python number, and a block is short.
_INTEGERS = {
    np.dtype(kind): tuple(np.array(n, np.float32) for n in (1 / scale, scale, -scale, greatest))
    for kind, scale, greatest in ((np.int16, 2**15, 2**15 - 1), (np.int32, 2**31, 2**31 - 128))
}
_FLOAT32, _ARRAY, _contiguous = np.dtype(np.float32), np.ndarray, np.ascontiguousarray


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if not (isinstance(value, numbers.Real) and low <= float(value) <= high and not value % 1):
        raise EchofoldError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
    return int(float(value))


def number(name: str, value: Any, low: float, high: float) -> float:
    if not (isinstance(value, numbers.Real) and low <= float(value) <= high):
        raise EchofoldError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def as_block(name: str, audio: Any) -> Signal:
    """Contiguous float32, shaped (samples, channels), with integers scaled to ±1."""
    if type(audio) is _ARRAY and audio.dtype is _FLOAT32 and audio.ndim == 2:
        return _contiguous(audio)
    if not isinstance(audio, np.ndarray):
        raise EchofoldError(f"{name} must be a NumPy array, not {type(audio).__name__}")
    if audio.ndim != 2:
        if audio.ndim != 1:
            raise EchofoldError(
                f"{name} must be (samples, channels), but its shape is {audio.shape}"
            )
        audio = audio[:, None]
    if limits := _INTEGERS.get(audio.dtype):
        block = audio.astype(_FLOAT32, "C")
        block *= limits[0]
        return block
    if audio.dtype.kind != "f":
        raise EchofoldError(f"{name} must hold floats, int16 or int32, not {audio.dtype}")
    return np.ascontiguousarray(audio, np.float32)


def like(original: Signal, block: Signal) -> Signal:
    """Undo `as_block`: the sample type and the number of axes of `original`."""
    if original.dtype is not _FLOAT32:
        if limits := _INTEGERS.get(original.dtype):
            _, scale, least, greatest = limits
            block = np.minimum(np.maximum(np.rint(block * scale), least), greatest)
        block = block.astype(original.dtype)
    return block if original.ndim == 2 else block[:, 0]


def wrong_channels(name: str, block: Signal, expected: str) -> EchofoldError:
    samples, channels = block.shape
    hint = "; audio is (samples, channels), so it may be transposed" if channels > samples else ""
    return EchofoldError(
        f"{name} has {channels} channel{'s' * (channels != 1)}, but {expected}{hint}"
    )


def check_finite(name: str, block: Signal, first_sample: int = 0) -> None:
    if block.size and not np.abs(block).max() <= LARGEST_SAMPLE:
        at, channel = np.argwhere(~(np.abs(block) <= LARGEST_SAMPLE))[0]
        raise EchofoldError(
            f"{name} holds {block[at, channel]} at sample {first_sample + at}: "
            "samples must be finite and within ±2³²"
        )
