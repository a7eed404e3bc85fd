"""The network, one frame at a time: a dense layer, an LSTM, and a dense layer.

For each band it gives a bias and four slopes. The slopes multiply the band's own contrasts, such
as the output over the echo estimate, so that a gain follows its band without delay. One more output
says whether the local person speaks. `echofold.training.suppressor_model` is the same in PyTorch.
"""

from typing import NamedTuple

import numpy as np

from echofold.audio.levels import Signal
from echofold.compiled import lanes
from echofold.compiled.kernels import inlined, kernel
from echofold.compiled.lanes import REAL, WIDTH, LaneArray, Lanes, join, least, load, most, store
from echofold.echo.suppressor.features import (
    BAND_GROUPS,
    BANDS,
    CLEAN,
    DOUBT,
    ECHO,
    FLOOR,
    INPUTS,
    MIC,
    Features,
)

HIDDEN = 128
CONTRASTS = (MIC, ECHO, DOUBT, FLOOR)
SPEAKING = BANDS * (1 + len(CONTRASTS))  # the index of that output
SHAPES = {
    "read": (HIDDEN, INPUTS),
    "gates": (4 * HIDDEN, 2 * HIDDEN),
    "write": (SPEAKING + 1, HIDDEN),
}

_TILE = 8 * WIDTH  # outputs whose sums stay in registers
_HIDDEN_GROUPS = HIDDEN // WIDTH


class Dense(NamedTuple):
    weights: LaneArray  # (tiles, inputs, 4): two bfloat16 in each float, which halves the traffic
    bias: LaneArray  # (tiles * 8,)


class Weights(NamedTuple):
    read: Dense
    gates: Dense
    write: Dense


class Network(NamedTuple):
    weights: Weights
    hidden: LaneArray  # the first layer's output, then the LSTM's
    flat_hidden: Signal
    cell: LaneArray
    sums: LaneArray  # scratch
    flat_sums: Signal


def dense(weights: Signal, bias: Signal) -> Dense:
    """From (outputs, inputs) and (outputs,)."""
    spare = -len(bias) % _TILE
    bits = np.pad(weights.astype(np.float32), ((0, spare), (0, 0))).view(np.uint32)
    halves = ((bits + 0x8000) >> 16).reshape(-1, 4, 2, WIDTH, weights.shape[1])
    words = (halves[:, :, 0] | halves[:, :, 1] << 16).transpose(0, 3, 1, 2)
    packed = lanes.zeros(words.shape[:3], REAL)
    packed.view(np.uint32).reshape(words.shape)[:] = words
    return Dense(packed, lanes.pack(np.pad(bias, (0, spare))))


def new_network(weights: Weights) -> Network:
    hidden, cell, sums = (lanes.zeros((n * _HIDDEN_GROUPS,), REAL) for n in (2, 1, 4))
    return Network(weights, hidden, lanes.floats(hidden), cell, sums, lanes.floats(sums))


@kernel
def _apply(layer: Dense, inputs: Signal, out: LaneArray) -> None:
    for tile in range(len(layer.weights)):
        a = b = c = d = join(0, 0)
        for n in range(layer.weights.shape[1]):
            row, x = layer.weights[tile, n], inputs[n]
            a += lanes.from_bfloat_pairs(load(row[0])) * x
            b += lanes.from_bfloat_pairs(load(row[1])) * x
            c += lanes.from_bfloat_pairs(load(row[2])) * x
            d += lanes.from_bfloat_pairs(load(row[3])) * x
        for index, pair in enumerate((a, b, c, d)):
            at = 8 * tile + 2 * index
            store(out[at], lanes.real(pair) + load(layer.bias[at]))
            store(out[at + 1], lanes.imag(pair) + load(layer.bias[at + 1]))


@inlined
def _tanh(x: Lanes) -> Lanes:
    """Lambert's continued fraction, within 1e-4."""
    x = least(most(x, -4.97), 4.97)
    square = x * x
    above = x * (135135 + square * (17325 + square * (378 + square)))
    return above / (135135 + square * (62370 + square * (3150 + square * 28)))


@inlined
def sigmoid(x: Lanes) -> Lanes:
    return 0.5 + 0.5 * _tanh(x * 0.5)


@kernel
def run(network: Network, features: Features, logits: LaneArray) -> float:
    """Set each band's logit in `logits` (BAND_GROUPS,), and return the logit of speaking."""
    weights, hidden, sums, size = network.weights, network.hidden, network.sums, _HIDDEN_GROUPS
    _apply(weights.read, features.flat, sums)
    for g in range(size):
        store(hidden[g], _tanh(load(sums[g])))
    _apply(weights.gates, network.flat_hidden, sums)
    for g in range(size):
        cell = sigmoid(load(sums[size + g])) * load(network.cell[g])
        cell += sigmoid(load(sums[g])) * _tanh(load(sums[2 * size + g]))
        store(network.cell[g], cell)
        store(hidden[size + g], sigmoid(load(sums[3 * size + g])) * _tanh(cell))
    _apply(weights.write, network.flat_hidden[HIDDEN:], sums)
    for g in range(BAND_GROUPS):
        logit, clean = load(sums[g]), load(features.values[CLEAN * BAND_GROUPS + g])
        for index, row in enumerate(CONTRASTS):
            contrast = clean - load(features.values[row * BAND_GROUPS + g])
            logit += load(sums[(index + 1) * BAND_GROUPS + g]) * contrast
        store(logits[g], logit)
    return float(network.flat_sums[SPEAKING])
