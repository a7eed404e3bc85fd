"""Cancels whole recordings, with any method."""

from typing import TYPE_CHECKING, Any

import numpy as np

from echofold import defaults
from echofold.audio.blocks import as_block, check_finite, like, wrong_channels
from echofold.audio.levels import Signal
from echofold.audio.tracks import Track, spans
from echofold.echo.job import STEP_S, Job, Progress
from echofold.echo.options import MOST_MICS, MOST_SPEAKERS, File, Options, PriorSource

if TYPE_CHECKING:
    from echofold.echo.published.job import PublishedJob


def cancel(
    mic: Signal,
    ref: Signal,
    rate: int,
    *,
    ref_rate: int | None = None,
    method: str = defaults.METHOD,
    suppress: bool = True,
    prior: PriorSource = None,
    tail_s: float = defaults.TAIL_S,
    strength: float = defaults.STRENGTH,
    weights: File | None = None,
    delay_s: float | None = None,
    **settings: Any,
) -> Signal:
    """Remove the echo of `ref` from `mic`. The result has `mic`'s shape, type and timing.

    Both are (samples, channels) or (samples,), of any lengths, and may start up to 60 s apart. The
    options are those of `Canceller`.
    """
    heard, played = checked("mic", mic, MOST_MICS), checked("ref", ref, MOST_SPEAKERS)
    layout = rate, heard.shape[1], played.shape[1], rate if ref_rate is None else ref_rate
    options = Options(
        *layout, method, suppress, prior, tail_s, strength, weights, delay_s, settings
    )
    tracks = Track.of_array(heard, options.rate), Track.of_array(played, options.ref_rate)
    out, at = np.empty(heard.shape, np.float32), 0
    for block in new_job(*tracks, options).blocks():
        out[at : at + len(block)] = block
        at += len(block)
    return like(mic, out)


def checked(name: str, audio: Signal, most_channels: int) -> Signal:
    """A whole recording as a block of finite samples."""
    block = as_block(name, audio)
    if block.shape[1] > most_channels:
        raise wrong_channels(name, block, f"the most is {most_channels}")
    for start, stop in spans(0, len(block)):
        check_finite(name, block[start:stop], start)
    return block


def new_job(
    mic: Track,
    ref: Track,
    options: Options,
    progress: Progress = lambda share: None,
    step_s: float = STEP_S,
) -> "Job | PublishedJob":
    """Its blocks are at most `step_s` long, unless a second stage suppresses."""
    if options.fused:
        return Job(mic, ref, options, progress, step_s)
    from echofold.echo.published.job import PublishedJob

    return PublishedJob(mic, ref, options, progress, step_s)
