"""The frequency-domain Kalman filter of Malik and Enzner (2011), the manifold paper's baseline.

Each microphone has its own overlap-save filter. In a bin, its covariance spans the loudspeakers.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from echofold.audio import stft as transform
from echofold.audio.blocks import number, whole_number
from echofold.audio.levels import Signal
from echofold.audio.stft import Stft
from echofold.compiled import lanes
from echofold.compiled.kernels import Box, Scalars, box, entry, kernel, scalars
from echofold.compiled.lanes import COMPLEX, QUIET, LaneArray, conj, join, load, power, real, store
from echofold.filters import overlap_save
from echofold.filters.past import Past
from echofold.filters.protocol import Setup
from echofold.filters.start import Start, first_noise

ROUNDING = 1e-6  # of the variance: identical loudspeakers must not take it below zero


class _State(NamedTuple):
    stft: Stft
    taps: int
    fading: float
    smoothing: float
    weights: LaneArray  # (mics, speakers, groups): predicted for the next block, as is
    covariance: LaneArray  # (mics, speakers, speakers, groups)
    noise: LaneArray  # (mics, groups)
    played: LaneArray  # (speakers, groups)
    gain: LaneArray  # (speakers,), scratch
    now: Scalars


class Fdkf:
    latency = 0

    def __init__(
        self,
        setup: Setup,
        *,
        block: int = 64,
        fading: float = 0.9999,
        smoothing: float = 0.8,
        mean: Any = None,
        covariance: Any = None,
        noise: Any = None,
    ) -> None:
        self.block, self.taps = whole_number("block", block, 1, 8192), setup.taps
        self._size = size = 2 * fft.next_fast_len(-(-(self.taps + self.block) // 2), real=True)
        start, noise = Start(setup, mean, covariance), first_noise(noise, setup.mics)
        powers = np.zeros((setup.mics, 1)) if noise is None else noise[:, None] * self.block
        weights = lanes.pack(fft.rfft(start.mean, size))
        self._state = _State(
            transform.framed(self.block, size, setup.mics * setup.speakers),
            self.taps,
            number("fading", fading, 0.5, 1),
            number("smoothing", smoothing, 0, 1),
            weights,
            lanes.pack(start.per_bin(size)),
            lanes.pack(np.repeat(powers, size // 2 + 1, 1)),
            lanes.zeros(weights.shape[1:], COMPLEX),
            lanes.zeros((setup.speakers,), COMPLEX),
            scalars(noise_known=noise is not None),
        )
        self._boxed, self._past = box(self._state), Past(size - self.block, setup.speakers)
        self.process(np.zeros((0, setup.mics), np.float32), self._past.samples[:0])

    def process(self, mic: Signal, ref: Signal) -> Signal:
        out = np.empty_like(mic)
        _run(self._boxed, mic, self._past.before(ref), out)
        return out

    def responses(self) -> Signal:
        return fft.irfft(lanes.unpack(self._state.weights), self._size)[..., : self.taps]


@entry
def _run(boxed: Box, mic: Signal, ref: Signal, out: Signal) -> None:
    f = boxed.state
    stft, (mics, speakers, groups) = f.stft, f.weights.shape
    for at in range(0, len(mic), stft.hop):
        overlap_save.analyse(stft, ref[at:], f.played)
        for m in range(mics):
            for g in range(groups):
                echo = join(0, 0)
                for j in range(speakers):
                    echo += load(f.played[j, g]) * load(f.weights[m, j, g])
                transform.set_spectrum(stft, m, g, echo)
        overlap_save.errors(stft, mics, mic[at:], out[at:])
        for m in range(mics):
            for g in range(groups):
                _correct(f, m, g)
        f.now[0].noise_known = True
        overlap_save.constrain(stft, f.weights.reshape(-1, groups), f.taps)
        _predict(f)


@kernel
def _correct(f: _State, m: int, g: int) -> None:
    """The measurement update of one microphone, in one group of bins."""
    speakers, share = len(f.played), f.stft.hop / len(f.stft.analysis)
    error, keep = transform.spectrum(f.stft, m, g), f.smoothing if f.now[0].noise_known else 0.0
    noise = load(f.noise[m, g]) * keep + power(error) * (1 - keep) + QUIET
    store(f.noise[m, g], noise)

    doubt = bound = lanes.fill(0)
    for j in range(speakers):
        gain = join(0, 0)
        for i in range(speakers):
            gain += load(f.covariance[m, j, i, g]) * conj(load(f.played[i, g]))
        store(f.gain[j], gain)
        doubt += real(gain * load(f.played[j, g]))
        bound += real(load(f.covariance[m, j, j, g])) * power(load(f.played[j, g]))
    step = share / ((lanes.most(doubt, 0) + bound * ROUNDING) * share + noise)
    for j in range(speakers):
        gain = load(f.gain[j]) * step
        store(f.weights[m, j, g], load(f.weights[m, j, g]) + gain * error)
        for i in range(j + 1):
            left = load(f.covariance[m, j, i, g]) - gain * conj(load(f.gain[i])) * share
            left = join(lanes.most(real(left), 0), 0) if i == j else left
            store(f.covariance[m, i, j, g], conj(left))
            store(f.covariance[m, j, i, g], left)


@kernel
def _predict(f: _State) -> None:
    """The time update. Its process noise keeps the expected power of each weight as it is."""
    mics, speakers, groups = f.weights.shape
    kept, tiny = f.fading**2, join(1e-18, 1e-18)  # hours of fading would end in slow denormals
    for m in range(mics):
        for j in range(speakers):
            for g in range(groups):
                weight = load(f.weights[m, j, g])
                expected = power(weight) + real(load(f.covariance[m, j, j, g]))
                store(f.weights[m, j, g], weight * f.fading + tiny)
                for i in range(speakers):
                    faded = load(f.covariance[m, j, i, g]) * kept + tiny
                    store(
                        f.covariance[m, j, i, g], faded + join(expected * (1 - kept) * (i == j), 0)
                    )
