"""Lines up two whole recordings: where each stretch of the reference is heard in the microphone."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft

from echofold.audio.levels import SILENCE, Signal
from echofold.audio.tracks import Track, resample, spans
from echofold.echo.signals import mix_weights

REACH_S = 61.5  # a start up to 60 s apart, and the device's own delay
WANDER_S = 0.05  # how far drift may move the echo within one piece

_RATE = 4000  # speech keeps enough of itself under 2 kHz
_FRAME = 128
_WINDOWS_S = (2, 16)  # the longer one is for echo so faint that the shorter finds nothing
_STAY_S = 0.004  # an arrival this near to the last one is the same one
_RESUME_S = 4  # how far past its last match a reference that paused is looked for
# Correlation heights in standard deviations. Unrelated speech stays under 9.
_STAY_SIGMAS, _MOVE_SIGMAS = 6.0, 11.0


class Piece(NamedTuple):
    """From `start` on, `mic[t]` echoes `ref[t - offset]`, after `gap` samples that `ref` omits."""

    start: int
    gap: int
    offset: int
    jumped: bool = False  # False for the first piece, and for one that only renews a drifted offset


@dataclass
class _Run:
    """Windows that match at one offset. Times are at `_RATE`."""

    first: int
    last: int
    first_offset: int
    offset: int


def line_up(mic: Track, ref: Track, progress: Callable[[float], None]) -> list[Piece]:
    heard, played = _whitened(mic), _whitened(ref)
    for window in (seconds * _RATE for seconds in _WINDOWS_S):
        if runs := _without_returns(_runs(heard, played, window, progress)):
            pieces = [Piece(0, 0, runs[0].first_offset)]
            for before, after in itertools.pairwise(runs):
                pieces.append(_seam(heard, played, before, after, window, pieces[-1]))
            return [_at_rate(piece, mic.rate) for piece in pieces]
    return [Piece(0, 0, 0)]


def _at_rate(piece: Piece, rate: int) -> Piece:
    start, gap, offset = (time * rate // _RATE for time in piece[:3])
    return Piece(start, gap, offset, piece.jumped)


def _whitened(track: Track) -> Track:
    """One channel at `_RATE`, with every time and frequency about as loud as any other."""
    weights = mix_weights(track.channels)
    mixed = ((block - track.silence).dot(weights) for block in track.blocks())
    low = Track.of_blocks(resample(mixed, 1, track.rate, _RATE), 1, _RATE)
    return Track.of_blocks(_whiten(low), 1, _RATE)


def _whiten(track: Track) -> Iterable[Signal]:
    hop = _FRAME // 2
    window = np.sin(np.pi * (np.arange(_FRAME, dtype=np.float32) + 0.5) / _FRAME)
    for start, stop in spans(0, track.samples):
        audio = track.read(start - hop, stop + hop + -(stop - start) % hop)[:, 0]
        spectra = fft.rfft(np.lib.stride_tricks.sliding_window_view(audio, _FRAME)[::hop] * window)
        power = spectra.real**2 + spectra.imag**2
        spectra *= np.sqrt(np.float32(_FRAME) / (power + 1e-3 * power.mean(0) + SILENCE))
        spectra[:, :2] = 0
        frames = fft.irfft(spectra) * window
        yield (frames[:-1, hop:] + frames[1:, :hop]).reshape(-1)[: stop - start]


def _best(heard: Signal, at: int, played: Track, centre: int, reach: int) -> tuple[int, float]:
    """The offset within `reach` of `centre` that fits `heard` best, and its height."""
    start = max(at - centre - reach, -len(heard))
    stop = min(at - centre + reach, played.samples) + len(heard)
    if stop - start < len(heard):
        return centre, 0.0
    size = fft.next_fast_len(stop - start, real=True)
    product = fft.rfft(played.read(start, stop)[:, 0], size) * fft.rfft(heard, size).conj()
    correlation = np.abs(fft.irfft(product, size)[: stop - start - len(heard) + 1])
    lag = int(correlation.argmax())
    return at - start - lag, float(correlation[lag]) / len(heard) ** 0.5


def _matches(
    heard: Signal, at: int, played: Track, run: _Run | None, misses: int
) -> Iterator[tuple[int, float]]:
    """Places where `heard` may be, the likeliest and cheapest first."""
    offset = run.offset if run else 0
    near = _best(heard, at, played, offset, 2 * _RATE)
    if run:
        resumed = _best(heard, at, played, offset + at - run.last, _RESUME_S * _RATE)
        yield max(near, resumed, key=lambda match: match[1])
    if misses < 4 or not misses % 8:  # a wide search costs as much as cancelling ten seconds
        far = _best(heard, at, played, offset, round(REACH_S * _RATE))
        # Music repeats itself, so a match far away must be clearly the better one.
        yield far if far[1] > 1.25 * near[1] else near
    elif not run and near[1] > _MOVE_SIGMAS:
        yield from _matches(heard, at, played, None, 0)


def _runs(
    heard: Track, played: Track, window: int, progress: Callable[[float], None]
) -> list[_Run]:
    runs: list[_Run] = []
    misses = 0
    for at in range(0, max(heard.samples - _RATE // 4, 1), window // 2):
        progress(at / max(heard.samples, 1))
        audio = heard.read(at, at + window)[:, 0]
        run = runs[-1] if runs else None
        if run:
            reach = round(_STAY_S * _RATE + 400e-6 * (at - run.last))  # drift goes on unheard
            offset, height = _best(audio, at, played, run.offset, min(reach, _RATE))
            if height > _STAY_SIGMAS:
                if abs(offset - run.first_offset) > WANDER_S * _RATE:
                    runs.append(_Run(at, at, offset, offset))
                runs[-1].last, runs[-1].offset, misses = at, offset, 0
                continue
        for offset, height in _matches(audio, at, played, run, misses):
            if height > _MOVE_SIGMAS:
                runs.append(_Run(at, at, offset, offset))
                misses = -1
                break
        misses += 1
    return runs


def _without_returns(runs: list[_Run]) -> list[_Run]:
    """Drop matches where the reference follows the microphone and the old offset then comes back.

    That is the local talker, echoed by the far end. Lining it up would cancel the talker.
    """

    def same(one: int, other: int) -> bool:
        return abs(one - other) <= 2 * _STAY_S * _RATE

    returns = [
        run.offset
        for before, run, after in zip(runs, runs[1:], runs[2:], strict=False)
        if same(before.offset, after.first_offset) and run.offset < before.offset - WANDER_S * _RATE
    ]
    return [run for run in runs if not any(same(run.offset, offset) for offset in returns)]


def _likeness(heard: Track, played: Track, start: int, stop: int, offset: int) -> Signal:
    """For each sample, the squared correlation around it, less what chance gives.

    It takes in the neighbouring offsets: drift moves the echo, and half a sample can flip its sign.
    """

    def around(values: Signal) -> Signal:
        sums = np.cumsum(values, dtype=np.float64)
        return sums[_FRAME:] - sums[:-_FRAME]

    start, stop = start - _FRAME // 2, stop + _FRAME // 2
    mic = heard.read(start, stop)[:, 0]
    products = (
        mic * played.read(start - lag, stop - lag)[:, 0] for lag in range(offset - 2, offset + 3)
    )
    return np.sum([around(product) ** 2 - around(product**2) for product in products], axis=0)


def _seam(
    heard: Track, played: Track, before: _Run, after: _Run, window: int, last: Piece
) -> Piece:
    """Cut where the old offset fits best before the cut, and the new one after it."""
    gap = after.first_offset - before.offset
    jumped = abs(gap) > _STAY_S * _RATE
    gap = max(gap, 0) * jumped
    earliest = max(before.last, last.start + last.gap)
    best, most, running = earliest, 0.0, 0.0
    for start, stop in spans(earliest, after.first + window - gap):
        old = _likeness(heard, played, start, stop, before.offset)
        new = _likeness(heard, played, start + gap, stop + gap, after.first_offset)
        evidence = running + np.cumsum(old - new, dtype=np.float64)
        if evidence.max() > most:
            best, most = start + int(evidence.argmax()), evidence.max()
        running = evidence[-1]
    return Piece(best, gap, after.first_offset, jumped)
