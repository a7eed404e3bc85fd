"""What is known of the echo's place in time. `placing` moves the filter, and `review` judges it.

Delays are in hops. Times are in hops of playback, so that no silence counts against an echo.
"""

from typing import NamedTuple

from echofold.compiled import lanes
from echofold.compiled.kernels import Scalars, kernel, scalars
from echofold.compiled.lanes import LaneArray, fill, load, power, total
from echofold.echo import checkpoint, clock, finder
from echofold.echo.checkpoint import Checkpoint
from echofold.echo.finder import Finder
from echofold.filters import history
from echofold.filters.kalman import LEAD_TAPS, SPEECH_GROUPS, Kalman

SEARCH_S = 1.6
HUNT_HOPS = 125  # the finder rests until something looks wrong, and then runs this long
JUMP = 13.0  # a height of the finder's peak that chance seldom reaches
ALARM_DIP = -0.5  # of the volume
ALARM_BENEFIT = 0.05
_ALTERNATE_HOPS = 500  # with no lock, between the usual delays and those that drift had reached


class Tracker(NamedTuple):
    finder: Finder
    clock: Scalars
    saved: Checkpoint
    device: Checkpoint  # the prior
    powers: LaneArray  # (2, groups), scratch
    now: Scalars


def new_tracker(f: Kalman, lags: int, has_prior: bool) -> Tracker:
    return Tracker(
        finder.new_finder(lags),
        clock.new_clock(),
        checkpoint.new_checkpoint(f),
        checkpoint.new_checkpoint(f, has_prior),
        lanes.zeros((2, len(f.noise)), lanes.REAL),
        scalars(
            running=False,  # the filter runs
            locked=False,  # and has proved itself, so that its output is used
            expecting=False,  # a prior's echo, at the clock's delay
            proof=0,  # hops in a row
            arrival=0.0,  # of the strongest sound, counted from the filter's first tap
            origin=0,  # the shortest delay that the finder looks at
            level=0.0,  # the reference's usual power
            activity=0.0,  # from 0, when nothing plays, to 1
            played=0.0,
            age=0.0,  # of the lock
            benefit=0.0,  # the filter's, smoothed
            height=0.0,  # of the finder's last peak
            arrival_height=0.0,  # and of its last one inside the filter
            unseen=0.0,
            unsaved=0.0,
            hunt=0.0,  # how much longer the finder runs
            agreed=False,  # whether this hunt has found the echo inside the filter
            tries=0,  # at one lag, in a row
            tried_lag=0.0,
            next_try=0,
        ),
    )


@kernel
def follow_activity(tracker: Tracker, f: Kalman) -> None:
    """Whether the sound that reaches the microphones now is playback, or only its pauses."""
    now, direct = tracker.now[0], fill(0)
    for g in range(SPEECH_GROUPS):
        for speaker in range(f.speakers):
            direct += power(load(history.recent(f.history, g)[LEAD_TAPS * f.speakers + speaker]))
    level = total(direct)
    # Up in half a second; down in four while something plays, and in minutes while nothing does.
    rate = 0.02 if level > now.level else 0.002 if level > 0.01 * now.level else 5e-5
    now.level += (level - now.level) * rate
    now.activity = level / (level + 0.003 * now.level + 1e-20)
    now.played += now.activity


@kernel
def tick(tracker: Tracker, longest_delay: float) -> None:
    """Let a hop pass. Hours of drift can take the delay past the finder, which then moves along."""
    now, timing, lags = tracker.now[0], tracker.clock[0], len(tracker.finder.played)
    if now.running:
        timing.delay = min(max(timing.delay + timing.drift, -1.0), longest_delay)
    lag, origin = timing.delay + now.arrival, now.origin
    far = lag > lags - 6 and tracker.saved.now[0].held
    if not (far and (now.running or int(now.played / _ALTERNATE_HOPS) % 2)):
        origin = 0
    elif not origin + lags / 4 < lag < origin + lags * 3 / 4:
        origin = int(lag - lags / 2)
    if origin != now.origin:
        now.origin = origin
        finder.forget(tracker.finder)
