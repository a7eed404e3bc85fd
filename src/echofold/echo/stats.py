"""What a canceller reports of itself."""

from dataclasses import dataclass

from echofold.audio.levels import ratio_db
from echofold.echo.engine import Engine
from echofold.echo.playback import Playback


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


def delay_samples(engine: Engine) -> float:
    hops = engine.tracker.clock["delay"][0] + engine.tracker.now["arrival"][0]
    return float(hops * engine.signals.stft.hop)


def drift_ppm(engine: Engine) -> float:
    return float(engine.tracker.clock["drift"][0] * 1e6)


def is_locked(engine: Engine) -> bool:
    return bool(engine.tracker.now["locked"][0])


def stats_of(engine: Engine, playback: Playback, rate: int) -> Stats:
    now, locked = engine.now[0], is_locked(engine)
    delay = delay_samples(engine) + (playback.resampler.delay if playback.resampler else 0)
    return Stats(
        locked=locked,
        delay_ms=1000 * delay / rate if locked else None,
        drift_ppm=drift_ppm(engine) if locked else None,
        erle_db=ratio_db(now["mic_power"], now["clean_power"]),
        clipping=bool(now["clipping"]),
        queued_s=playback.queued / rate,
        starved=playback.starved,
        underruns=playback.underruns,
        overflow_s=playback.dropped / rate,
    )
