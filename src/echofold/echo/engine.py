"""The chain of one stream, as one compiled call per block.

Each hop it aligns, filters, guards and suppresses. What it removes goes back to the time domain
and is subtracted from the delayed microphone, so that with nothing to remove the output is exact.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from echofold.audio import ring
from echofold.audio import stft as transform
from echofold.audio.blocks import LARGEST_SAMPLE
from echofold.audio.levels import Signal
from echofold.compiled import lanes
from echofold.compiled.kernels import Box, Scalars, box, entry, kernel, opened, scalars, unchecked
from echofold.compiled.lanes import QUIET, LaneArray, load, store
from echofold.echo import centring, checkpoint, device, finder, guard, tracker
from echofold.echo.placing import look
from echofold.echo.review import review
from echofold.echo.signals import Signals, analyse, mean_power, new_signals
from echofold.echo.suppressor import stage
from echofold.echo.suppressor.network import Weights
from echofold.echo.suppressor.weights import blank
from echofold.filters import history, kalman
from echofold.priors.prior import Prior

# What an engine is for.
CANCELS = 0
SCOUTS = 1  # it only finds the delay, and has no output
ADOPTS = 2  # it suppresses another filter's output, which comes as a second set of microphones

_NOTICE = "echofold is compiling for this processor: about 15 s, once after each install."
_NEVER = 2**62
_METER_HOPS = 125  # a second of playback
_CLIPPED_SAMPLES = 2  # in a hop: a single one is only a normalised file's peak
_CLIPPING_HOPS = 125


class Engine(NamedTuple):
    signals: Signals
    filter: kalman.Kalman
    tracker: tracker.Tracker
    suppressor: stage.Suppressor
    suppress: bool
    role: int
    levels: Signal  # (mics, 2), the guard's
    clean: LaneArray  # (mics, groups)
    sums: Signal  # (mics, span): the overlap-add of what is removed
    removed: Signal  # (mics, hop): its finished part
    now: Scalars


def new_engine(
    rate: int,
    mics: int,
    speakers: int,
    tail_s: float,
    weights: Weights | None,
    strength: float,
    role: int = CANCELS,
    prior: Prior | None = None,
    early: float = 0.0,
) -> Engine:
    """With no `weights`, the engine is linear. `early` is as `device.load` takes it."""
    hop = transform.hop_for(rate)
    taps = round(tail_s * rate / hop) + kalman.LEAD_TAPS + 1
    signals = new_signals(rate, mics, speakers, taps, 1 + (role == ADOPTS))
    stft = signals.stft
    f = kalman.new_kalman(stft.bins, mics, speakers, taps)
    track = tracker.new_tracker(f, math.ceil(tracker.SEARCH_S * rate / hop), prior is not None)
    delay = device.load(track.device, f, stft, prior, early) if prior else None
    if delay is not None and delay * hop <= signals.longest_delay:
        track.clock["delay"], track.now["expecting"] = delay, True
    return Engine(
        signals,
        f,
        track,
        stage.new_suppressor(stft, mics, weights or blank(), strength),
        weights is not None,
        role,
        np.zeros((mics, 2)),
        lanes.zeros((mics, len(stft.bins)), lanes.COMPLEX),
        np.zeros((mics, len(stft.synthesis)), np.float32),
        np.zeros((mics, hop), np.float32),
        scalars(
            time=0,  # samples taken in
            starts=0,  # the recording's bounds: nothing is learned from a frame that crosses one
            ends=_NEVER,
            clipping=0,  # hops for which it stays reported
            clipped_hops=0,
            mic_power=0.0,  # smoothed over playback
            clean_power=0.0,
        ),
    )


def latency(engine: Engine) -> int:
    return len(engine.signals.stft.synthesis) - 1


def mark_start(engine: Engine, after_samples: int = 0) -> None:
    """Say where a recording starts. What comes before only fills the engine's memory."""
    engine.now["starts"], engine.now["ends"] = engine.now["time"] + after_samples, _NEVER


def mark_end(engine: Engine, after_samples: int = 0) -> None:
    """Say where the recording ends. What follows only pushes its last samples out."""
    engine.now["ends"] = engine.now["time"] + after_samples


def bind(engine: Engine) -> Callable[[Signal, Signal, Signal], bool]:
    """`run(mic, ref, out)`, compiled. On a sample that is not finite it only returns False.

    All three must be contiguous float32 of one length, with the engine's numbers of channels.
    """
    boxed, block = box(engine), np.empty((0, 1), np.float32)
    return functools.partial(unchecked(_process, boxed, block, block, block, notice=_NOTICE), boxed)


@entry
def _process(boxed: Box, mic: Signal, ref: Signal, out: Signal) -> bool:
    if not (_finite(mic) and _finite(ref)):
        return False
    _take(boxed, mic, ref, out)
    return True


@kernel
def _take(boxed: Box, mic: Signal, ref: Signal, out: Signal) -> None:
    engine = opened(boxed)
    now, signals, removed = engine.now[0], engine.signals, engine.removed
    hop, late = signals.stft.hop, engine.sums.shape[1] - 1
    at = 0
    while at < len(mic):
        filled = now.time % hop
        count = min(hop - filled, len(mic) - at)
        ring.write(signals.mic, now.time, mic[at : at + count])
        ring.write(signals.ref, now.time, ref[at : at + count])
        # A hop's last sample already takes the first output of the frame that it completes.
        completes = filled + count == hop
        _emit(signals.mic, now.time - late, removed, filled + 1, out[at : at + count - completes])
        now.time += count
        at += count
        if completes:
            _hop(boxed)
            _emit(signals.mic, now.time - 1 - late, removed, 0, out[at - 1 : at])
    for n in range(min(late - (now.time - at), at)):  # the output from before the first sample
        for m in range(out.shape[1]):
            out[n, m] = 0


@kernel
def _finite(block: Signal) -> bool:
    good = True
    for n in range(block.size):
        good &= abs(block.flat[n]) <= np.float32(LARGEST_SAMPLE)
    return good


@kernel
def _emit(mic: ring.Ring, start: int, removed: Signal, first: int, out: Signal) -> None:
    for m in range(len(removed)):
        heard, echo = ring.since(mic, m, start), removed[m, first:]
        if len(removed) == 1:  # the same loop, with a stride that lets it vectorise
            for n in range(len(out)):
                out.flat[n] = heard[n] - echo[n]
        else:
            for n in range(len(out)):
                out[n, m] = heard[n] - echo[n]


@kernel
def _hop(boxed: Box) -> None:
    engine = opened(boxed)
    now, signals, f, track = engine.now[0], engine.signals, engine.filter, engine.tracker
    stft, mic, clean, state = signals.stft, signals.mic_spectra, engine.clean, track.now[0]
    hop, (mics, groups) = stft.hop, mic.shape

    ring.follow_offset(signals.ref, now.time, hop)
    clipped = ring.follow_offset(signals.mic, now.time, hop) >= _CLIPPED_SAMPLES
    now.clipping = _CLIPPING_HOPS if clipped else max(now.clipping - 1, 0)
    now.clipped_hops += clipped

    tracker.tick(track, signals.longest_delay / hop)
    mix = analyse(signals, now.time, track.clock[0].delay * hop, state.origin * hop)
    finder.remember(track.finder, stft, mix)
    history.push(f.history, signals.ref_spectra)
    tracker.follow_activity(track, f)

    mic_power = mean_power(mic)
    whole = now.starts + len(stft.analysis) <= now.time <= now.ends
    sounding = mic_power > QUIET  # a muted microphone teaches nothing
    if whole and sounding and (state.hunt > 0 or not state.locked):
        look(track, f, signals, now.time)
    # Whoever uses a scout would take the centring for drift.
    elif whole and sounding and engine.role != SCOUTS and not now.time // hop % centring.EVERY_HOPS:
        centring.centre(track, f, signals, now.time)
    if whole and sounding and state.running:
        kalman.step(f, mic, state.activity)
        review(track, f)
    filtered = sounding and state.locked
    left = f.now[0].error_power if filtered else mic_power
    track.saved.errors[now.time // hop % checkpoint.TRIAL_HOPS] = left
    if engine.role == SCOUTS:
        return

    if not filtered:
        lanes.copy(mic, clean)
    elif whole:
        in_frame = now.clipping > _CLIPPING_HOPS - transform.OVERLAP
        guard.subtract(f, mic, engine.levels, in_frame, clean)
    else:
        kalman.coast(f, mic)
        lanes.copy(f.error, clean)
    if engine.role == ADOPTS:
        _adopt(signals, now.time, f.doubt, clean)
    if engine.suppress:
        stage.suppress(engine.suppressor, track, f, mic, clean, filtered, whole)

    changed = filtered or engine.role == ADOPTS
    clean_power = lanes.fill(0)
    for m in range(mics):
        for g in range(groups):
            clean_power += lanes.power(load(clean[m, g]))
            transform.set_spectrum(stft, m, g, load(mic[m, g]) - load(clean[m, g]))
    rate = state.activity / _METER_HOPS
    now.mic_power += (mic_power - now.mic_power) * rate
    now.clean_power += (lanes.total(clean_power) / mics - now.clean_power) * rate
    if changed:
        transform.inverse(stft, mics)
    for m in range(mics):
        transform.overlap_add(
            stft, m, changed, signals.mic.offset[m], engine.sums[m], engine.removed[m]
        )


@kernel
def _adopt(signals: Signals, end: int, doubt: LaneArray, clean: LaneArray) -> None:
    """Replace `clean` with the other filter's output. What it holds beyond `clean` is echo."""
    stft, (mics, groups) = signals.stft, clean.shape
    for m in range(mics):
        transform.add_frame(stft, m, signals.mic, mics + m, end, 0.0, 1.0)
    transform.forward(stft, mics)
    for m in range(mics):
        for g in range(groups):
            given = transform.spectrum(stft, m, g)
            beyond = lanes.power(given - load(clean[m, g])) * (1 / mics)
            store(doubt[g], lanes.most(load(doubt[g]), beyond))
            store(clean[m, g], given)
