"""Puts the filter where the echo is: starts it, or moves the saved path after a jump."""

from echofold.compiled.kernels import kernel
from echofold.compiled.lanes import fill, load, power, store, total
from echofold.echo import checkpoint, clock, finder
from echofold.echo.signals import Signals, add_power, analyse, mean_power
from echofold.echo.tracker import ALARM_BENEFIT, ALARM_DIP, HUNT_HOPS, JUMP, Tracker
from echofold.filters import history, kalman
from echofold.filters.kalman import LEAD_TAPS, SPEECH_GROUPS, Kalman

# Heights of the finder's peak. Two unrelated talkers reach about 9, and now and then 13.
_START_FIRST = 11.0  # just after playback first starts, when an echo is to be expected
_START_LATER = 12.5
_FIRST_HOPS = 100
_FORGET = 0.015  # per hop, in the finder

_REPLAY_HOPS = 24  # a new filter first learns from the frames that gave the echo away
_MOVED_HOPS = 0.008  # one sample at 16 kHz
# How far from the finder's lag a saved path may fit. Where the echo has not moved, a fit further
# off is the voice's pitch period, and would leave the filter off centre for good.
_REACH_HOPS, _UNMOVED_REACH_HOPS = 2.0, 0.05
_LATEST_ARRIVAL_HOPS = 5.0  # any later wastes too much of the tail
_WORKING_BENEFIT = 0.15
_PRIOR_PLAYED_HOPS = 300.0  # a prior's uncertainty already has the path's shape
_PRIOR_GAIN_VARIANCE = 0.25  # the volume may have been turned since
_PRIOR_AGE_HOPS = 5.0
_TRIES = 3  # the first trial after a jump still covers frames from before it
_STUBBORN_TRIES = 6  # over a second, which is longer than a beat


@kernel
def look(tracker: Tracker, f: Kalman, signals: Signals, end: int) -> None:
    """Before the filter's step: search if need be, and move the filter to what is found."""
    now, saved, hop = tracker.now[0], tracker.saved.now[0], signals.stft.hop
    hops, delay = end // hop, tracker.clock[0].delay
    if now.locked and hops % 2:
        return
    if now.expecting and checkpoint.is_expected(tracker.device, f, signals.mic_spectra):
        _start_from_prior(tracker, f, delay)
        return
    keep = 1 - _FORGET * (1 + now.locked)
    samples, now.height = finder.search(tracker.finder, signals.stft, signals.mic_spectra, keep)
    lag = now.origin + samples / hop
    needed = JUMP if now.running else _START_FIRST if now.played < _FIRST_HOPS else _START_LATER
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
        unmoved = inside and abs(arrival - now.arrival) < _UNMOVED_REACH_HOPS
        reach = _UNMOVED_REACH_HOPS if unmoved else _REACH_HOPS
        new_delay, left, _ = checkpoint.fit(tracker.saved, f, signals, end, lag, reach)
        if checkpoint.wins(tracker.saved, left):
            checkpoint.restore(tracker.saved, f)
            clock.restart(tracker.clock, new_delay, saved.drift)
            now.running = now.locked = now.agreed = True
            now.arrival, now.benefit, now.unseen = lag - new_delay, saved.benefit, 0.0
            return
        checkpoint.refill(f, signals, end, delay)
        if now.running and now.tries < _TRIES:
            return
    useless = now.benefit < ALARM_BENEFIT and f.volume[0].excess < ALARM_DIP
    stuck = useless and saved.benefit > _WORKING_BENEFIT and now.tries >= _STUBBORN_TRIES
    if inside and not stuck:
        now.arrival = arrival
        return
    # Music repeats itself, so a filter that works gives way only to a lag that persists.
    works = now.benefit > max(_WORKING_BENEFIT, 0.6 * saved.benefit) and now.tries < _STUBBORN_TRIES
    coincidence = not saved.held and now.height > 1.3 * now.arrival_height
    if not now.running or coincidence or stuck or (not works and _misplaced(f, arrival)):
        now.expecting, known = False, False
        if tracker.device.now[0].held:
            delay, _, known = checkpoint.fit(tracker.device, f, signals, end, lag, _REACH_HOPS)
        if known:
            _start_from_prior(tracker, f, delay)
        else:
            _start(tracker, f, signals, end, lag)


@kernel
def _start_from_prior(tracker: Tracker, f: Kalman, delay: float) -> None:
    """It needs no proof: chance does not give a known path."""
    now = tracker.now[0]
    checkpoint.restore(tracker.device, f)
    f.now[0].played, f.volume[0].variance = _PRIOR_PLAYED_HOPS, _PRIOR_GAIN_VARIANCE
    clock.restart(tracker.clock, delay, tracker.saved.now[0].drift)
    now.running = now.locked = now.agreed = True
    now.expecting, now.arrival, now.hunt = False, tracker.device.now[0].arrival, HUNT_HOPS
    now.benefit, now.unseen, now.age = 0.0, 0.0, _PRIOR_AGE_HOPS
    now.tries, now.arrival_height = 0, JUMP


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
