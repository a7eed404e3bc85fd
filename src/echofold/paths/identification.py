"""Impulse responses over time, from any method."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from echofold import defaults
from echofold.audio import tracks
from echofold.audio.blocks import like, number
from echofold.audio.levels import Signal
from echofold.audio.responses import MOST_BYTES, Responses
from echofold.echo.job import Progress
from echofold.echo.options import MOST_MICS, MOST_SPEAKERS, Options, PriorSource
from echofold.echo.recordings import checked, new_job
from echofold.errors import EchofoldError
from echofold.priors.align import advanced

_EVERY_S = 0.1
_USUAL_MOST_TIMES, _USUAL_MOST_BYTES = 600, 256 << 20  # past them, the default spaces times out


@dataclass(frozen=True, eq=False, kw_only=True)
class Track(Responses):
    """`responses[k]` is the estimate after `times[k]` seconds. Its tap `n` lies `starts[k] + n`
    samples after the reference. `starts` is 0 unless the echo is too late for the taps to hold."""

    times: Signal
    echo: Signal  # the filter's estimate of it, shaped and typed as the microphone


def identify(
    mic: Signal,
    ref: Signal,
    rate: int,
    *,
    taps: int | None = None,
    method: str = defaults.IDENTIFY_METHOD,
    prior: PriorSource = None,
    ref_rate: int | None = None,
    delay_s: float | None = None,
    every_s: float | None = None,
    **settings: Any,
) -> Track:
    """Find the path from each loudspeaker to each microphone, as it changes.

    Args:
        taps: of each response. By default the prior's, or 125 ms: 2000 at 16 kHz.
        every_s: between responses. By default 0.1 s, or more where that would give over 600.

    The rest is as for `cancel`.
    """
    heard, played = checked("mic", mic, MOST_MICS), checked("ref", ref, MOST_SPEAKERS)
    layout = rate, heard.shape[1], played.shape[1], rate if ref_rate is None else ref_rate
    options = options_for(layout, taps, method, prior, delay_s, settings)
    audio = (
        tracks.Track.of_array(heard, options.rate),
        tracks.Track.of_array(played, options.ref_rate),
    )
    left: list[Signal] = []
    found = follow(*audio, options, every_s, left.append)
    echo = like(mic, heard - np.concatenate(left))
    return Track(
        found.responses, found.rate, found.starts, times=np.asarray(found.times), echo=echo
    )


def options_for(
    layout: tuple[int, int, int, int],
    taps: int | None,
    method: str,
    prior: PriorSource,
    delay_s: float | None,
    settings: dict[str, Any],
) -> Options:
    """`layout` is the rate, the microphones, the loudspeakers, and the reference's rate."""
    settings = settings if taps is None else {**settings, "taps": taps}
    chosen = method, False, prior, defaults.IDENTIFY_TAIL_S
    return Options(*layout, *chosen, delay_s=delay_s, settings=settings, identifying=True)


def follow(
    mic: tracks.Track,
    ref: tracks.Track,
    options: Options,
    every_s: float | None,
    write_left: Callable[[Signal], None] = lambda block: None,
    progress: Progress = lambda share: None,
) -> Responses:
    """Run the filter once. `write_left` gets the microphone less the echo, block by block."""
    shape, rate = (options.mics, options.speakers, options.setup.taps), options.rate
    every = _spacing(every_s, mic, 4 * math.prod(shape))
    parts = math.ceil(every / (_EVERY_S * rate))  # the alignment needs short steps
    step = every // next((n for n in range(parts, 4 * parts) if not every % n), parts)
    job = new_job(mic, ref, options, progress, step / rate)
    responses = np.zeros((mic.samples // every + 1, *shape), np.float32)
    taken: list[int] = []
    starts: list[int] = []
    start: int | None = None
    for block in job.blocks():
        write_left(block)
        due = min((len(taken) + 1) * every, mic.samples)
        if job.taken < due - step // 2 * (due < mic.samples) or job.taken in taken[-1:]:
            continue
        place, paths = job.place(), job.paths()
        if paths:
            delay, estimate = paths
            start = _start(start, place.strongest if place else None, delay, shape[2])
            responses[len(taken)] = _moved(estimate, delay - start, shape[2])
        taken.append(job.taken)
        starts += [start] * (len(taken) - len(starts)) if start is not None else []
    if not starts:
        raise EchofoldError(
            "no echo of the reference was found in the microphone; "
            "if its delay is known, give it (any method but kalman)"
        )
    return Responses(responses[: len(taken)], rate, np.array(starts), np.array(taken) / rate)


def _spacing(every_s: float | None, mic: tracks.Track, size_bytes: int) -> int:
    if every_s is None:
        most = min(_USUAL_MOST_TIMES, max(_USUAL_MOST_BYTES // size_bytes, 1))
        return round(_EVERY_S * mic.rate) * max(
            math.ceil(mic.samples / mic.rate / _EVERY_S / most), 1
        )
    every = round(number("every_s", every_s, 0.001, 86_400) * mic.rate)
    if (total := mic.samples // every * size_bytes) > MOST_BYTES:
        raise EchofoldError(
            f"responses every {every_s:g} s would take {total / 2**30:.0f} GiB, "
            f"over the limit of {MOST_BYTES >> 30} GiB; space them further apart"
        )
    return every


def _start(last: int | None, strongest: float | None, delay: float, taps: int) -> int:
    """Zero, or the last start, for as long as the strongest arrival is in the first half."""
    start = last or 0
    if strongest is None or -1 <= strongest - start < taps / 2:
        return start
    return round(max(delay, strongest - taps / 4))


def _moved(responses: Signal, later: float, taps: int) -> Signal:
    """(..., taps), `later` samples later."""
    whole = math.floor(later)
    padding = (max(whole, 0), taps + max(-whole, 0))
    moved = np.pad(responses, ((0, 0), (0, 0), padding))[..., max(-whole, 0) :][..., : taps + 64]
    return (advanced(moved, whole - later) if later != whole else moved)[..., :taps]
