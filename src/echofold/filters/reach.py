"""How much of the tail the treble needs. Speech has little of it, and rooms absorb it first.

A weight that is left out is kept as it is, and comes back when the playback gives it an echo.
"""

from typing import NamedTuple

import numpy as np

from echofold.audio.levels import Signal
from echofold.compiled import lanes
from echofold.compiled.kernels import kernel
from echofold.compiled.lanes import LaneArray, fill, load, most, power, store, total
from echofold.filters.covariance import BLOCK
from echofold.filters.history import History, recent

EVERY_HOPS = 32
ECHO_SHARE = 8e-6  # of the whole echo, which one group may leave out
USUAL_RATE = 0.1
SUDDEN = 0.25  # the usual power is at least this share of the present one


class Reach(NamedTuple):
    used: Signal  # (groups,): how many of the weights
    fewest: int
    usual: LaneArray  # (groups,): the power of the reference
    blocks: Signal  # (groups, size / BLOCK), scratch: the echo that is expected of each


def new_reach(groups: int, size: int, fewest: int) -> Reach:
    usual, blocks = lanes.zeros((groups,), lanes.REAL), np.zeros((groups, size // BLOCK))
    return Reach(np.full(groups, size), fewest, usual, blocks)


@kernel
def widen(reach: Reach) -> None:
    for g in range(len(reach.used)):
        reach.used[g] = reach.blocks.shape[1] * BLOCK


@kernel
def trim(
    reach: Reach, history: History, weights: LaneArray, covariance: LaneArray, first: int
) -> None:
    """From group `first` up, leave out the last weights whose echo and doubt do not matter."""
    (groups, mics, size), overall = weights.shape, 0.0
    for g in range(groups):
        x, present = recent(history, g), fill(0)
        for n in range(size):
            present += power(load(x[n])) * (1 / size)
        usual = load(reach.usual[g]) * (1 - USUAL_RATE) + present * USUAL_RATE + lanes.QUIET
        usual = most(usual, present * SUDDEN)
        store(reach.usual[g], usual)
        for block in range(size // BLOCK):
            expected = fill(0)
            for n in range(block * BLOCK, (block + 1) * BLOCK):
                expected += load(covariance[g, n, n % BLOCK])
                for m in range(mics):
                    expected += power(load(weights[g, m, n])) * (1 / mics)
            reach.blocks[g, block] = total(expected * usual)
            overall += reach.blocks[g, block]
    for g in range(first, groups):
        spare, used = overall * ECHO_SHARE, size
        while used > reach.fewest and reach.blocks[g, used // BLOCK - 1] < spare:
            used -= BLOCK
            spare -= reach.blocks[g, used // BLOCK]
        reach.used[g] = used
