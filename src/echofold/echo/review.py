"""Judges the running filter: trusts it, saves it, doubts it, or lets it go."""

from echofold.compiled.kernels import kernel
from echofold.echo import checkpoint, clock
from echofold.echo.tracker import ALARM_BENEFIT, ALARM_DIP, HUNT_HOPS, JUMP, Tracker
from echofold.filters.kalman import Kalman

# Two clicks or two vowels can coincide, so a new filter runs unheard until it has proved itself.
_PROOF = 17.5  # a height,
_BENEFIT_WORTH = 20.0  # to which the filter's benefit adds this much
_PROOF_HOPS = 6  # longer than a click stays in a frame
_PROOF_AGE_HOPS = 30  # a peak that lasts this long needs no benefit: devices that gate have none
_PLAIN_BENEFIT = 0.15  # proof by itself, and twice as quick
_DISPROVED = 9.0

_BENEFIT_HOPS = 60
_ALARM_CHANGE = 1.0
_SAVE_HOPS = 60
_SEEN = 11.5  # a height that keeps a lock,
_USELESS_BENEFIT = 0.02  # as does any benefit over this
_PATIENCE_HOPS = 1200  # the longest that a lock outlives its echo; a young one goes sooner


@kernel
def review(tracker: Tracker, f: Kalman) -> None:
    """After the filter's step: steer the clock, raise the alarm, save the path, or let go."""
    now, saved, result = tracker.now[0], tracker.saved.now[0], f.now[0]
    clock.correct(tracker.clock, result.late, result.late_weight, result.change, now.activity)
    now.age += now.activity
    now.benefit += (result.benefit - now.benefit) * now.activity / min(now.age + 1, _BENEFIT_HOPS)

    dipped = f.volume[0].excess < ALARM_DIP
    if result.change > _ALARM_CHANGE or dipped or now.benefit < ALARM_BENEFIT:
        if now.hunt <= 0:
            tracker.finder.now[0].stale, now.agreed, now.tries = True, False, 0
        if not now.agreed:
            now.hunt = HUNT_HOPS
    elif now.hunt <= 0:
        now.unsaved += now.activity
    hunt_ends = 0 < now.hunt <= now.activity
    now.hunt = max(now.hunt - now.activity, 0.0)
    if now.unsaved > _SAVE_HOPS or (hunt_ends and now.agreed and now.height > JUMP and not dipped):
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
