"""The duplex paper's Dual-Path AEC: two partitioned frequency-domain filters for each microphone.

The background one adapts by NLMS, whatever it hears. The foreground one cancels. In each band of
sixteen bins, the one that has been doing clearly better is copied over the other. The paper gives
no constants, so these are ours.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from echofold.audio import stft as transform
from echofold.audio.blocks import number, whole_number
from echofold.audio.levels import Signal
from echofold.audio.stft import Stft
from echofold.compiled import lanes
from echofold.compiled.kernels import Box, Scalars, box, entry, kernel, scalars
from echofold.compiled.lanes import COMPLEX, QUIET, LaneArray, conj, load, power, store, total
from echofold.filters import history, overlap_save
from echofold.filters.past import Past
from echofold.filters.protocol import Setup

FOREGROUND, BACKGROUND = 0, 1
MEMORY = 0.9  # per block, of each band's error power
BETTER = 0.8  # the background is taken below this share of the foreground's error,
WORSE = 4.0  # and given up above this one
OVERALL = 0.8  # it must be better over all bands too: in one, it can learn to cancel a talker
FLOOR = 0.03  # of a bin's usual power, added to the norm so that pauses take no large step
NEIGHBOURS = 0.3  # and of its band's present power, which leaks into it
USUAL_RATE = 0.01  # per block


class _State(NamedTuple):
    stft: Stft
    step: float
    history: history.History
    weights: LaneArray  # (2, groups, mics, size)
    errors: Signal  # (2, mics, groups)
    usual: LaneArray  # (groups,)
    played: LaneArray  # (speakers, groups)
    part: LaneArray  # (mics * speakers, groups), scratch
    now: Scalars


class DualPath:
    latency = 0

    def __init__(self, setup: Setup, *, block: int | None = None, step: float = 0.7) -> None:
        block = 4 * transform.hop_for(setup.rate) if block is None else block
        self.block, self.taps = whole_number("block", block, 16, 16384), setup.taps
        mics, speakers = setup.mics, setup.speakers
        stft = transform.framed(self.block, 2 * self.block, mics * max(speakers, 2))
        groups, partitions = len(stft.bins), -(-self.taps // self.block)
        size = (partitions + partitions * speakers % 2) * speakers  # `predict` takes pairs
        self._state = _State(
            stft,
            number("step", step, 0, 1),
            history.new_history(groups, size),
            lanes.zeros((2, groups, mics, size), COMPLEX),
            np.zeros((2, mics, groups)),
            lanes.zeros((groups,), lanes.REAL),
            lanes.zeros((speakers, groups), COMPLEX),
            lanes.zeros((mics * speakers, groups), COMPLEX),
            scalars(blocks=0),
        )
        self._boxed, self._past = box(self._state), Past(self.block, speakers)
        self.process(np.zeros((0, mics), np.float32), self._past.samples[:0])

    def process(self, mic: Signal, ref: Signal) -> Signal:
        out = np.empty_like(mic)
        _run(self._boxed, mic, self._past.before(ref), out)
        return out

    def responses(self) -> Signal:
        spectra = history.by_frame(self._state.weights[FOREGROUND], len(self._state.played))
        # Between its turns to be constrained, a partition holds taps of both its neighbours.
        lags = np.arange(1 - self.block, 2 * self.block)
        share = np.minimum(1, 1.5 - np.abs(lags - self.block / 2) / self.block)
        return history.joined(
            fft.irfft(spectra, 2 * self.block), self.block, lags, share, self.taps
        )


@entry
def _run(boxed: Box, mic: Signal, ref: Signal, out: Signal) -> None:
    f = boxed.state
    stft, (_, groups, mics, _) = f.stft, f.weights.shape
    for at in range(0, len(mic), stft.hop):
        overlap_save.analyse(stft, ref[at:], f.played)
        history.push(f.history, f.played)
        for g in range(groups):
            for row in range(2 * mics):
                weights = f.weights[row // mics, g, row % mics]
                echo = history.predict(weights, history.recent(f.history, g))
                transform.set_spectrum(stft, row, g, echo)
        overlap_save.errors(stft, 2 * mics, mic[at:], out[at:])
        for m in range(mics):
            _compare(f, m)
        for g in range(groups):
            _adapt(f, g)
        _constrain_next(f)


@kernel
def _compare(f: _State, m: int) -> None:
    """Copy the better filter over the worse, band by band."""
    _, groups, mics, _ = f.weights.shape
    front, back, overall = f.errors[FOREGROUND, m], f.errors[BACKGROUND, m], 0.0
    for g in range(groups):
        front[g] = front[g] * MEMORY + total(power(transform.spectrum(f.stft, m, g))) + QUIET
        back[g] = back[g] * MEMORY + total(power(transform.spectrum(f.stft, mics + m, g))) + QUIET
        overall += back[g] - OVERALL * front[g]
    for g in range(groups):
        if overall < 0 and back[g] < BETTER * front[g]:
            _copy(f.weights[BACKGROUND, g, m], f.weights[FOREGROUND, g, m])
            front[g] = back[g]
        elif back[g] > WORSE * front[g]:
            _copy(f.weights[FOREGROUND, g, m], f.weights[BACKGROUND, g, m])
            back[g] = front[g]
            transform.set_spectrum(f.stft, mics + m, g, transform.spectrum(f.stft, m, g))


@kernel
def _adapt(f: _State, g: int) -> None:
    _, _, mics, size = f.weights.shape
    x, norm = history.recent(f.history, g), lanes.fill(QUIET)
    for n in range(size):
        norm += power(load(x[n]))
    usual = load(f.usual[g]) + (norm - load(f.usual[g])) * USUAL_RATE
    store(f.usual[g], usual)
    # Twice, since the error fills only half of a frame.
    step = 2 * f.step / (norm + usual * FLOOR + total(norm) * (NEIGHBOURS / lanes.WIDTH))
    for m in range(mics):
        back, push = f.weights[BACKGROUND, g, m], transform.spectrum(f.stft, mics + m, g) * step
        for n in range(size):
            store(back[n], load(back[n]) + conj(load(x[n])) * push)


@kernel
def _copy(source: LaneArray, target: LaneArray) -> None:
    for n in range(len(source)):
        store(target[n], load(source[n]))


@kernel
def _constrain_next(f: _State) -> None:
    """One partition a block, in turn: all of them would cost more than the rest of the filter."""
    (_, groups, mics, size), speakers = f.weights.shape, len(f.played)
    first = f.now[0].blocks * speakers % size
    f.now[0].blocks += 1
    for row in range(mics * speakers):
        for g in range(groups):
            weight = f.weights[BACKGROUND, g, row // speakers, first + row % speakers]
            store(f.part[row, g], load(weight))
    overlap_save.constrain(f.stft, f.part, f.stft.hop)
    for row in range(mics * speakers):
        for g in range(groups):
            weight = f.weights[BACKGROUND, g, row // speakers, first + row % speakers]
            store(weight, load(f.part[row, g]))
