"""The cheapest alignment of one hypothesis with two speakers' references at once.

A state is (hypothesis words, self words, other words) used so far. A long conversation has too
many, so the search keeps to a square of reference positions around a guide, and then moves the
square onto the path that it found until that stops helping. A short one fits whole in the square.
"""

import math

import numpy as np
from rapidfuzz.distance import Indel

from echofold.audio.levels import Signal
from echofold.compiled.kernels import entry

INSERTION = DELETION = WRONG_SPEAKER = 3
SUBSTITUTION, BOTH_WRONG = 4, 5
NONE = -1  # in place of the missing word of an insertion or a deletion

_STATES = 2**26  # a byte each; up to here the search is exhaustive
_LEAST_REACH = 24  # words of each speaker on either side of the guide
_ROUNDS = 4
_FAR = 2**30
_MATCH, _DELETE, _INSERT, _CARRY = 0, 2, 4, 5  # the first two, plus 1, are for the other speaker


def align(said: Signal, said_by: Signal, heard: Signal, heard_by: Signal) -> Signal:
    """(pairs, 2) indices into `said` and `heard`: word numbers in time order, by speaker 0 or 1."""
    places = [np.flatnonzero(said_by == speaker) for speaker in (0, 1)]
    counts = np.array([len(own) for own in places])
    words = np.full((2, counts.max() + 1), NONE)  # from index 1, the count of words used
    for speaker, own in enumerate(places):
        words[speaker, 1 : len(own) + 1] = said[own]

    if (len(heard) + 2) * math.prod(counts + 1) <= _STATES:
        reach = int(counts.max()) + 1
    else:
        reach = max(_LEAST_REACH, math.isqrt(_STATES // max(len(heard), 1)) // 2)
    sides = np.minimum(2 * reach + 1, counts + 1)
    path, least = _guide(said, said_by, heard), _FAR
    for _ in range(_ROUNDS):
        layers = _layers(path, reach, counts + 1 - sides)
        cost, found = _search(words, counts, heard, heard_by, layers, sides)
        if cost >= least:
            break
        path, least = found, cost
        if (sides > counts).all():
            break

    steps, pairs = np.diff(path, axis=0) > 0, np.full((len(path) - 1, 2), NONE)
    pairs[steps[:, 0], 1] = np.arange(len(heard))
    for speaker, own in enumerate(places):
        pairs[steps[:, 1 + speaker], 0] = own
    return pairs


def _guide(said: Signal, said_by: Signal, heard: Signal) -> Signal:
    """(steps + 1, 3) states along the longest common subsequence, whoever spoke it."""
    steps: list[Signal] = [np.zeros((1, 2), np.int64)]
    for edit in Indel.opcodes(heard.tolist(), said.tolist()):
        lengths = (edit.src_end - edit.src_start, edit.dest_end - edit.dest_start)
        steps.append(np.arange(max(lengths))[:, None] < lengths)
    used_heard, used_said = np.concatenate(steps).cumsum(0).T
    others = np.append(0, said_by.cumsum())[used_said]
    return np.column_stack([used_heard, used_said - others, others])


def _layers(path: Signal, reach: int, last_corner: Signal) -> Signal:
    """(layers, 3): hypothesis words used, and the square's corner.

    There is one layer a hypothesis word, and more where a long deletion would leave the square.
    """
    stride = path[:, 1:].sum(1) // max(reach // 2, 1)
    new = np.append(True, (np.diff(path[:, 0]) > 0) | (np.diff(stride) > 0))
    return np.column_stack([path[new, 0], np.clip(path[new, 1:] - reach, 0, last_corner)])


@entry
def _search(
    words: Signal, counts: Signal, heard: Signal, heard_by: Signal, layers: Signal, sides: Signal
) -> tuple[int, Signal]:
    """The least cost, and the (steps + 1, 3) states on the way to it."""
    rows, columns = sides
    moves = np.empty((len(layers), rows, columns), np.uint8)
    old, new = np.full((rows, columns), _FAR), np.full((rows, columns), _FAR)
    for layer in range(len(layers)):
        used, top, left = layers[layer]
        used_before, top_before, left_before = layers[max(layer - 1, 0)]
        fresh = used > used_before
        word, by = (heard[used - 1], heard_by[used - 1]) if fresh else (NONE, 0)
        same_self, same_other = WRONG_SPEAKER * by, WRONG_SPEAKER * (1 - by)
        wrong_self = BOTH_WRONG if by else SUBSTITUTION
        wrong_other = SUBSTITUTION if by else BOTH_WRONG
        for r in range(rows):
            i = r + top - top_before
            by_self = same_self if words[0, top + r] == word else wrong_self
            for c in range(columns):
                j = c + left - left_before
                best, move = 0 if layer + r + c == 0 else _FAR, _CARRY
                if fresh and 0 < i <= rows and 0 <= j < columns:
                    best, move = old[i - 1, j] + by_self, _MATCH
                if fresh and 0 <= i < rows and 0 < j <= columns:
                    by_other = same_other if words[1, left + c] == word else wrong_other
                    if old[i, j - 1] + by_other < best:
                        best, move = old[i, j - 1] + by_other, _MATCH + 1
                if 0 <= i < rows and 0 <= j < columns and old[i, j] + INSERTION * fresh < best:
                    best, move = old[i, j] + INSERTION * fresh, _INSERT if fresh else _CARRY
                if r and new[r - 1, c] + DELETION < best:
                    best, move = new[r - 1, c] + DELETION, _DELETE
                if c and new[r, c - 1] + DELETION < best:
                    best, move = new[r, c - 1] + DELETION, _DELETE + 1
                new[r, c], moves[layer, r, c] = best, move
        old, new = new, old

    layer, i, j = len(layers) - 1, counts[0], counts[1]
    cost = old[i - layers[layer, 1], j - layers[layer, 2]]
    path, length = np.zeros((len(heard) + i + j + 1, 3), np.int64), 0
    while layers[layer, 0] + i + j:
        move = moves[layer, i - layers[layer, 1], j - layers[layer, 2]]
        if move != _CARRY:
            path[length, 0], path[length, 1], path[length, 2] = layers[layer, 0], i, j
            length += 1
        i -= move in (_MATCH, _DELETE)
        j -= move in (_MATCH + 1, _DELETE + 1)
        layer -= move not in (_DELETE, _DELETE + 1)
    return cost, path[length::-1]
