"""What a canceller reports of itself."""

from dataclasses import dataclass
from typing import NamedTuple

from echofold.audio.levels import Signal, ratio_db
from echofold.echo.engine import Engine
from echofold.echo.playback import Playback
from echofold.filters import history

_DRIFT_SIGMAS = 2.0
_LEAST_DRIFT = 5e-6


@dataclass(frozen=True)
class Stats:
    locked: bool  # an echo has been found, and is being cancelled
    delay_ms: float | None  # from the reference to its strongest echo; None unless locked
    drift_ppm: float | None  # positive while the delay grows; None unless locked
    erle_db: float  # microphone over output, in the last second of playback; a talker lowers it
    clipping: bool  # the microphone reached full scale in the last second
    queued_s: float  # playback that waits for `capture`
    starved: bool  # the last `capture` had too little playback, as in any silence between replies
    underruns: int  # how often the playback ran out, other than by `interrupt`
    overflow_s: float  # playback that was dropped because the queue was full


class Place(NamedTuple):
    """Where the echo is, in samples after the reference."""

    clock: float  # of the filter's first tap, which moves smoothly with the drift
    strongest: float
    drift_ppm: float
    drifts: bool  # beyond doubt


class Health(NamedTuple):
    mic_power: float  # over the last second of playback
    clean_power: float
    clipping: bool


def is_locked(engine: Engine) -> bool:
    return bool(engine.tracker.now["locked"][0])


def place(engine: Engine, offset: int = 0) -> Place | None:
    if not is_locked(engine):
        return None
    now, clock, hop = engine.tracker.now[0], engine.tracker.clock[0], engine.signals.stft.hop
    first = float(clock["delay"]) * hop + offset
    drift, doubt = float(clock["drift"]), float(clock["drift_variance"]) ** 0.5
    drifts = abs(drift) > max(_DRIFT_SIGMAS * doubt, _LEAST_DRIFT)
    return Place(first, first + float(now["arrival"]) * hop, drift * 1e6, drifts)


def paths(engine: Engine, taps: int, offset: int = 0) -> tuple[float, Signal] | None:
    """The delay of tap 0, and the responses from there to `taps` after the strongest arrival."""
    if not (where := place(engine, offset)):
        return None
    f, taps = engine.filter, taps + max(round(where.strongest - where.clock), 0)
    responses = history.responses(engine.signals.stft, f.weights, f.speakers, taps)
    return where.clock, responses * (1 + float(f.volume["excess"][0]))


def stats_of(where: Place | None, health: Health, playback: Playback, rate: int) -> Stats:
    return Stats(
        locked=where is not None,
        delay_ms=1000 * (where.strongest + playback.delay) / rate if where else None,
        drift_ppm=where.drift_ppm if where else None,
        erle_db=ratio_db(health.mic_power, health.clean_power),
        clipping=health.clipping,
        queued_s=playback.queued / rate,
        starved=playback.starved,
        underruns=playback.underruns,
        overflow_s=playback.dropped / rate,
    )
