"""Levels in decibels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Signal = NDArray[Any]  # (samples, channels), or (samples,) for one channel

SILENCE = 1e-30  # a power far below any recording's, which keeps ratios finite


def gain(db: float) -> float:
    return float(10 ** (db / 20))


def rms(audio: Signal) -> float:
    return math.sqrt(np.mean(np.square(audio, dtype=np.float64)) + SILENCE)


def ratio_db(power: float, other: float) -> float:
    """`power` over `other`; 0 dB where both are silent."""
    return 10 * math.log10((power + SILENCE) / (other + SILENCE))


def decibels(power: Signal) -> Signal:
    return np.asarray(10 * np.log10(power + SILENCE))


def energy(rows: Signal) -> Signal:
    """Along the last axis, in float64."""
    return np.einsum("...t,...t->...", rows, rows, dtype=np.float64)


def at_level(audio: Signal, level: float) -> Signal:
    """`audio` scaled to an RMS of `level`."""
    return audio * (level / rms(audio))
