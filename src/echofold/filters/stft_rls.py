"""The duplex paper's STFT-RLS: equations 4 to 6, solved afresh in each bin of each frame.

The microphones share the reference's correlation matrix R, and so its factors.
"""

import math
from typing import NamedTuple

import numpy as np

from echofold.audio import stft as transform
from echofold.audio.blocks import number, whole_number
from echofold.audio.levels import Signal
from echofold.audio.stft import Stft
from echofold.compiled import lanes
from echofold.compiled.kernels import Box, box, entry, kernel
from echofold.compiled.lanes import COMPLEX, QUIET, LaneArray, conj, join, load, real, store
from echofold.filters import history
from echofold.filters.past import Past
from echofold.filters.protocol import Setup

LOADING = 1e-5  # of R's mean diagonal, added to it: identical loudspeakers make R singular
_TINY = 1e-30  # keeps what fades through a long silence from becoming a slow denormal


class _State(NamedTuple):
    stft: Stft
    forgetting: float
    history: history.History
    correlation: LaneArray  # (groups, size, size): R's lower triangle
    cross: LaneArray  # (groups, mics, size): r
    played: LaneArray  # (speakers, groups)
    factor: LaneArray  # (size, size), scratch
    solved: LaneArray  # (size,), scratch
    sums: Signal  # (mics, frame)
    done: Signal  # (hop,), scratch


class StftRls:
    def __init__(
        self,
        setup: Setup,
        *,
        frame: int | None = None,
        hop: int | None = None,
        frames: int = 4,
        time_constant_s: float = 3.0,
    ) -> None:
        frame = 8 * transform.hop_for(setup.rate) if frame is None else frame  # 1024 at 16 kHz
        frame = whole_number("frame", frame, 64, 32768)
        hop = whole_number("hop", frame // 2 if hop is None else hop, frame // 16, frame // 2)
        size = whole_number("frames", frames, 1, 64 // setup.speakers) * setup.speakers
        time_constant_s = number("time_constant_s", time_constant_s, 0.05, 3600)
        self.block, self.latency, self.taps = hop, frame - hop, setup.taps
        stft = transform.framed(hop, frame, setup.mics + setup.speakers)
        groups = len(stft.bins)
        self._state = _State(
            stft,
            math.exp(-hop / (time_constant_s * setup.rate)),  # equation 6
            history.new_history(groups, size),
            lanes.zeros((groups, size, size), COMPLEX),
            lanes.zeros((groups, setup.mics, size), COMPLEX),
            lanes.zeros((setup.speakers, groups), COMPLEX),
            lanes.zeros((size, size), COMPLEX),
            lanes.zeros((size,), COMPLEX),
            np.zeros((setup.mics, frame), np.float32),
            np.zeros(hop, np.float32),
        )
        self._boxed = box(self._state)
        self._heard = Past(self.latency, setup.mics)
        self._played = Past(self.latency, setup.speakers)
        self.process(self._heard.samples[:0], self._played.samples[:0])

    def process(self, mic: Signal, ref: Signal) -> Signal:
        out = np.empty_like(mic)
        _run(self._boxed, self._heard.before(mic), self._played.before(ref), out)
        return out

    def responses(self) -> Signal:
        f = self._state
        lower, cross = (lanes.unpack(np.moveaxis(a, 0, -1)).T for a in (f.correlation, f.cross))
        lower = lower.swapaxes(1, 2).astype(complex)
        matrix = lower + np.tril(lower, -1).conj().swapaxes(1, 2)
        loading = np.einsum("kii->k", matrix).real * LOADING / len(f.solved) + QUIET
        solution = np.linalg.solve(matrix + loading[:, None, None] * np.eye(len(f.solved)), cross)
        weights = np.moveaxis(lanes.pack(solution.conj().T), -1, 0)  # equation 5 gives h*
        return history.responses(f.stft, weights, len(f.played), self.taps)


@entry
def _run(boxed: Box, mic: Signal, ref: Signal, out: Signal) -> None:
    f = boxed.state
    stft, (groups, mics, _), speakers = f.stft, f.cross.shape, len(f.played)
    for at in range(0, len(out), stft.hop):
        for row in range(mics + speakers):
            source, channel = (mic[at:], row) if row < mics else (ref[at:], row - mics)
            frame = stft.frames[row]
            for n in range(len(frame)):
                frame[n] = source[n, channel] * stft.analysis[n]
        transform.forward(stft, mics + speakers)
        for speaker in range(speakers):
            for g in range(groups):
                store(f.played[speaker, g], transform.spectrum(stft, mics + speaker, g))
        history.push(f.history, f.played)
        for g in range(groups):
            _solve(f, g)
            _cancel(f, g)
        transform.inverse(stft, mics)
        for m in range(mics):
            transform.overlap_add(stft, m, True, 0.0, f.sums[m], f.done)
            block = out[at:]
            for n in range(stft.hop):
                block[n, m] = f.done[n]


@kernel
def _solve(f: _State, g: int) -> None:
    """Add this frame to R, and set `solved` to R⁻¹ x.

    `factor` holds R = L D Lᴴ: L below the diagonal, 1 / D on it, and (L D)ᵀ above it.
    """
    x, r, factor, z = history.recent(f.history, g), f.correlation[g], f.factor, f.solved
    size, keep, trace = len(z), f.forgetting, lanes.fill(0)
    for i in range(size):
        scaled = load(x[i]) * (1 - keep)
        for j in range(i + 1):
            store(r[i, j], load(r[i, j]) * keep + scaled * conj(load(x[j])) + join(_TINY, _TINY))
        trace += real(load(r[i, i]))
    loading = trace * (LOADING / size) + QUIET

    for i in range(size):
        pivot, forward = real(load(r[i, i])) + loading, load(x[i])
        for j in range(i):
            value = load(r[i, j])
            for k in range(j):
                value -= load(factor[k, i]) * conj(load(factor[j, k]))
            lower = value * real(load(factor[j, j]))
            store(factor[j, i], value)
            store(factor[i, j], lower)
            pivot -= lanes.inner(value, lower)
            forward -= lower * load(z[j])
        store(factor[i, i], join(1 / lanes.most(pivot, loading), 0))
        store(z[i], forward)
    for i in range(size - 1, -1, -1):
        value = load(z[i]) * real(load(factor[i, i]))
        for j in range(i + 1, size):
            value -= conj(load(factor[j, i])) * load(z[j])
        store(z[i], value)


@kernel
def _cancel(f: _State, g: int) -> None:
    """Add this frame to r, and subtract hᵀx = rᴴ R⁻¹ x from each microphone's spectrum."""
    x, keep = history.recent(f.history, g), f.forgetting
    for m in range(f.cross.shape[1]):
        left = transform.spectrum(f.stft, m, g)
        scaled, cross = conj(left) * (1 - keep), f.cross[g, m]
        for n in range(len(cross)):
            value = load(cross[n]) * keep + load(x[n]) * scaled + join(_TINY, _TINY)
            store(cross[n], value)
            left -= conj(value) * load(f.solved[n])
        transform.set_spectrum(f.stft, m, g, left)
