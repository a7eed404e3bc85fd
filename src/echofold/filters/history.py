"""The past frames of the reference in each bin: the regressor of a filter in the STFT domain."""

from typing import NamedTuple

from echofold.compiled import lanes
from echofold.compiled.kernels import Scalars, inlined, kernel, scalars, view
from echofold.compiled.lanes import LaneArray, Lanes, join, load, store


class History(NamedTuple):
    spectra: LaneArray  # (groups, 2 * size): a ring, stored twice so that it reads in one piece
    now: Scalars


def new_history(groups: int, size: int) -> History:
    return History(lanes.zeros((groups, 2 * size), lanes.COMPLEX), scalars(newest=0))


@kernel
def push(history: History, ref: LaneArray) -> None:
    """Take in one frame, (speakers, groups)."""
    now, size = history.now[0], history.spectra.shape[1] // 2
    for speaker in range(len(ref) - 1, -1, -1):
        now.newest = (now.newest or size) - 1
        for g in range(len(history.spectra)):
            store(history.spectra[g, now.newest], load(ref[speaker, g]))
            store(history.spectra[g, now.newest + size], load(ref[speaker, g]))


@view
def recent(history: History, group: int) -> LaneArray:
    """Element `tap * speakers + speaker` is that loudspeaker, `tap` frames ago."""
    return history.spectra[group, history.now[0].newest :]


@inlined
def predict(weights: LaneArray, x: LaneArray) -> Lanes:
    """wᵀ x, for an even number of weights."""
    even, odd = join(0, 0), join(0, 0)  # two sums, so that neither waits for the other
    for n in range(len(weights) // 2):
        even += load(weights[2 * n]) * load(x[2 * n])
        odd += load(weights[2 * n + 1]) * load(x[2 * n + 1])
    return even + odd
