"""Decides when there is an echo and where: locks on to it, follows its jumps, and lets it go.

Delays are in hops. Times are in hops of playback, so that no silence counts against an echo.
"""

from typing import NamedTuple

from echofold.compiled import lanes
from echofold.compiled.kernels import Scalars, kernel, scalars
from echofold.compiled.lanes import LaneArray, fill, load, power, store, total
from echofold.echo import checkpoint, clock, finder
from echofold.echo.checkpoint import Checkpoint
from echofold.echo.finder import Finder
from echofold.echo.signals import Signals, add_power, analyse, mean_power
from echofold.filters import history, kalman
from echofold.filters.kalman import LEAD_TAPS, SPEECH_GROUPS, Kalman

SEARCH_S = 1.6

# Heights of the finder's peak. Two unrelated talkers reach about 9, and now and then 13.
_START_FIRST = 11.0  # just after playback first starts, when an echo is to be expected
_START_LATER = 12.5
_JUMP = 13.0
_SEEN = 11.5  # enough to keep a lock
_FIRST_HOPS = 100
_FORGET = 0.015  # per hop, in the finder

# Two clicks or two vowels can coincide, so a new filter runs unheard until it has proved itself.
_PROOF = 17.5  # a height,
_BENEFIT_WORTH = 20.0  # to which the filter's benefit adds this much
_PROOF_HOPS = 6  # longer than a click stays in a frame
_PROOF_AGE_HOPS = 30  # a peak that lasts this long needs no benefit: devices that gate have none
_PLAIN_BENEFIT = 0.15  # proof by itself, and twice as quick
_DISPROVED = 9.0

_REPLAY_HOPS = 24  # a new filter first learns from the frames that gave the echo away
HUNT_HOPS = 125  # the finder rests until something looks wrong, and then runs this long
_ALARM_CHANGE = 1.0
_ALARM_DIP = -0.5  # of the volume
_ALARM_BENEFIT = 0.05
_USELESS_BENEFIT = 0.02
_WORKING_BENEFIT = 0.15
_BENEFIT_HOPS = 60
_SAVE_HOPS = 60
_PATIENCE_HOPS = 1200  # the longest that a lock outlives its echo; a young one goes sooner
_MOVED_HOPS = 0.008  # one sample at 16 kHz
_LATEST_ARRIVAL_HOPS = 5.0
_TRIES = 3  # the first trial after a jump still covers frames from before it
_STUBBORN_TRIES = 6
_ALTERNATE_HOPS = 500  # with no lock, between the usual delays and those that drift had reached


class Tracker(NamedTuple):
    finder: Finder
    clock: Scalars
    saved: Checkpoint
    powers: LaneArray  # (2, groups), scratch
    now: Scalars


def new_tracker(f: Kalman, lags: int) -> Tracker:
    return Tracker(
        finder.new_finder(lags),
        clock.new_clock(),
        checkpoint.new_checkpoint(f),
        lanes.zeros((2, len(f.noise)), lanes.REAL),
        scalars(
            running=False,  # the filter runs
            locked=False,  # and has proved itself, so that its output is used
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
def look(tracker: Tracker, f: Kalman, signals: Signals, end: int) -> None:
    """Before the filter's step: search if need be, and move the filter to what is found."""
    now, saved, hop = tracker.now[0], tracker.saved.now[0], signals.stft.hop
    hops, delay = end // hop, tracker.clock[0].delay
    if now.locked and (now.hunt <= 0 or hops % 2):
        return
    keep = 1 - _FORGET * (1 + now.locked)
    samples, now.height = finder.search(tracker.finder, signals.stft, signals.mic_spectra, keep)
    lag = now.origin + samples / hop
    needed = _JUMP if now.running else _START_FIRST if now.played < _FIRST_HOPS else _START_LATER
    if now.height < needed or hops < now.next_try:
        return

    arrival, inside = lag - delay, False
    if now.running:
        early = arrival < min(now.arrival, LEAD_TAPS) - 1.25
        inside = now.agreed = not early and arrival < _LATEST_ARRIVAL_HOPS
        if inside:
            now.arrival_height = now.height
        damaged = now.benefit < saved.benefit / 3
        if inside and abs(arrival - now.arrival) < _MOVED_HOPS and not damaged:
            now.tries = 0
            return
        now.tries = now.tries + 1 if abs(lag - now.tried_lag) < 1 else 1
        now.tried_lag = lag
        now.next_try = hops + checkpoint.TRIAL_HOPS * (1 + min(now.tries - 1, 8) // 2)

    if saved.held:
        restored, new_delay = checkpoint.restore(tracker.saved, f, signals, end, lag)
        if restored:
            clock.restart(tracker.clock, new_delay, saved.drift)
            now.running = now.locked = now.agreed = True
            now.arrival, now.benefit, now.unseen = lag - new_delay, saved.benefit, 0.0
            return
        checkpoint.refill(f, signals, end, delay)
        if now.running and now.tries < _TRIES:
            return
    useless = now.benefit < _ALARM_BENEFIT and f.volume[0].excess < _ALARM_DIP
    stuck = useless and saved.benefit > _WORKING_BENEFIT and now.tries >= _STUBBORN_TRIES
    if inside and not stuck:
        now.arrival = arrival
        return
    # Music repeats itself, so a filter that works gives way only to a lag that persists.
    works = now.benefit > max(_WORKING_BENEFIT, 0.6 * saved.benefit) and now.tries < _STUBBORN_TRIES
    coincidence = not saved.held and now.height > 1.3 * now.arrival_height
    if not now.running or coincidence or stuck or (not works and _misplaced(f, arrival)):
        _start(tracker, f, signals, end, lag)


@kernel
def _misplaced(f: Kalman, arrival: float) -> bool:
    """Whether the filter holds no earlier sound than `arrival`, such as a nearer loudspeaker's."""
    _, mics, size = f.weights.shape
    if not LEAD_TAPS < arrival < size / f.speakers:
        return True
    before = overall = fill(0)
    for g in range(SPEECH_GROUPS):
        for m in range(mics):
            for n in range(size):
                overall += power(load(f.weights[g, m, n]))
                if n < (arrival - LEAD_TAPS) * f.speakers:
                    before += power(load(f.weights[g, m, n]))
    return bool(total(before) < 0.3 * total(overall))


@kernel
def _start(tracker: Tracker, f: Kalman, signals: Signals, end: int, lag: float) -> None:
    """A new filter, with its strongest arrival at `lag`."""
    now, hop = tracker.now[0], signals.stft.hop
    delay = max(round((lag - LEAD_TAPS) * hop), 0) / hop  # whole samples are exact in every bin
    for n in range(tracker.powers.size):
        store(tracker.powers.flat[n], fill(0))
    for back in range(_REPLAY_HOPS):
        analyse(signals, end - back * hop, lag * hop, 0)
        add_power(signals.mic_spectra, 1 / len(signals.mic_spectra), tracker.powers[0])
        add_power(signals.ref_spectra, 1.0, tracker.powers[1])
    heard = 0.0
    for g in range(tracker.powers.shape[1]):
        heard += total(load(tracker.powers[0, g]))
    kalman.restart(f, tracker.powers[0], tracker.powers[1])
    checkpoint.refill(f, signals, end - (_REPLAY_HOPS + 1) * hop, delay)
    for back in range(_REPLAY_HOPS, -1, -1):
        analyse(signals, end - back * hop, delay * hop, 0)
        history.push(f.history, signals.ref_spectra)
        # Digital silence leaves an offset in the first group, and only rounding noise above it.
        if back and mean_power(signals.mic_spectra[:, 1:]) > 1e-9 * heard:
            kalman.step(f, signals.mic_spectra, 1.0)
    clock.restart(tracker.clock, delay, tracker.saved.now[0].drift)
    now.running, now.agreed, now.arrival, now.hunt = True, False, lag - delay, HUNT_HOPS
    now.benefit, now.unseen, now.age = 0.0, 0.0, now.age * now.locked
    now.tries, now.proof, now.arrival_height = 0, 0, now.height


@kernel
def review(tracker: Tracker, f: Kalman) -> None:
    """After the filter's step: steer the clock, raise the alarm, save the path, or let go."""
    now, saved, result = tracker.now[0], tracker.saved.now[0], f.now[0]
    clock.correct(tracker.clock, result.late, result.late_weight, result.change, now.activity)
    now.age += now.activity
    now.benefit += (result.benefit - now.benefit) * now.activity / min(now.age + 1, _BENEFIT_HOPS)

    dipped = f.volume[0].excess < _ALARM_DIP
    if result.change > _ALARM_CHANGE or dipped or now.benefit < _ALARM_BENEFIT:
        if now.hunt <= 0:
            tracker.finder.now[0].stale, now.agreed, now.tries = True, False, 0
        if not now.agreed:
            now.hunt = HUNT_HOPS
    elif now.hunt <= 0:
        now.unsaved += now.activity
    hunt_ends = 0 < now.hunt <= now.activity
    now.hunt = max(now.hunt - now.activity, 0.0)
    if now.unsaved > _SAVE_HOPS or (hunt_ends and now.agreed and now.height > _JUMP and not dipped):
        checkpoint.save(tracker.saved, f)
        saved.arrival, saved.drift, saved.benefit = now.arrival, tracker.clock[0].drift, now.benefit
        now.unsaved = 0.0

    halved = result.error_power < result.mic_power / 2  # a tone fills too few bins for a benefit
    seen = halved or now.benefit > _USELESS_BENEFIT or now.height > _SEEN
    now.unseen = 0.0 if seen else now.unseen + now.activity
    now.running = now.unseen < min(20 + 0.8 * now.age, _PATIENCE_HOPS)
    if not now.locked:
        now.running = now.height > _DISPROVED
        helps = result.benefit > 0 or now.age > _PROOF_AGE_HOPS
        proved = helps and now.height + _BENEFIT_WORTH * now.benefit > _PROOF
        now.proof = now.proof + 2 if result.benefit > _PLAIN_BENEFIT else (now.proof + 1) * proved
        now.locked = now.proof >= _PROOF_HOPS
    now.locked = now.locked and now.running


@kernel
def tick(tracker: Tracker, longest_delay: float) -> None:
    """Let a hop pass. Hours of drift can take the delay past the finder, which then moves along."""
    now, timing, lags = tracker.now[0], tracker.clock[0], len(tracker.finder.played)
    if now.running:
        timing.delay = min(max(timing.delay + timing.drift, -1.0), longest_delay)
    lag, origin = timing.delay + now.arrival, now.origin
    if lag < lags - 6 or not (now.running or int(now.played / _ALTERNATE_HOPS) % 2):
        origin = 0
    elif not origin + lags / 4 < lag < origin + lags * 3 / 4:
        origin = int(lag - lags / 2)
    if origin != now.origin:
        now.origin = origin
        finder.forget(tracker.finder)
