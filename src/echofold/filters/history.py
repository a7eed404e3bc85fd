"""The past frames of the reference in each bin: the regressor of a filter in the STFT domain."""

from typing import NamedTuple

import numpy as np
from numpy import fft

from echofold.audio.levels import Signal
from echofold.audio.stft import Stft
from echofold.compiled import lanes
from echofold.compiled.kernels import Scalars, inlined, kernel, scalars, view
from echofold.compiled.lanes import LaneArray, Lanes, join, load, store

_RIDGE = 1e-5  # overlapping frames are nearly dependent


class History(NamedTuple):
    spectra: LaneArray  # (groups, 2 * size): a ring, stored twice so that it reads in one piece
    now: Scalars  # `silent` counts the newest elements that are zero


def new_history(groups: int, size: int) -> History:
    return History(lanes.zeros((groups, 2 * size), lanes.COMPLEX), scalars(newest=0, silent=0))


@kernel
def push(history: History, ref: LaneArray) -> None:
    """Take in one frame, (speakers, groups)."""
    now, size = history.now[0], history.spectra.shape[1] // 2
    for speaker in range(len(ref) - 1, -1, -1):
        now.newest = (now.newest or size) - 1
        power = lanes.fill(0)
        for g in range(len(history.spectra)):
            power += lanes.power(load(ref[speaker, g]))
            store(history.spectra[g, now.newest], load(ref[speaker, g]))
            store(history.spectra[g, now.newest + size], load(ref[speaker, g]))
        now.silent = 0 if lanes.total(power) else now.silent + 1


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


def by_frame(weights: LaneArray, speakers: int) -> Signal:
    """(groups, mics, size) as complex (mics, speakers, frames, bins)."""
    spectra = lanes.unpack(np.moveaxis(weights, 0, -1))
    spectra = np.pad(spectra, ((0, 0), (0, -spectra.shape[1] % speakers), (0, 0)))
    return spectra.reshape(len(spectra), -1, speakers, spectra.shape[2]).swapaxes(1, 2)


def responses(stft: Stft, weights: LaneArray, speakers: int, taps: int) -> Signal:
    """The impulse responses (mics, speakers, taps) that a filter on the STFT's frames amounts to.

    A frame's weights are a circular response. Each lag of it counts by how far two windows overlap.
    """
    circular = fft.irfft(by_frame(weights, speakers), len(stft.analysis))
    return joined(circular, stft.hop, *_overlap(stft), taps)


def joined(circular: Signal, hop: int, lags: Signal, share: Signal, taps: int) -> Signal:
    """Add up (..., frames, size), a hop apart, each read at `lags` and weighted by `share`."""
    *leading, frames, size = circular.shape
    out = np.zeros((*leading, max(frames * hop + len(lags), taps - lags[0])), np.float32)
    for index in range(frames):
        out[..., index * hop :][..., : len(lags)] += circular[..., index, lags % size] * share
    return out[..., -lags[0] :][..., :taps]


def fitted(stft: Stft, responses: Signal, later: int, size: int) -> Signal:
    """The weights (mics, size, bins) that best give the echo of `responses`, `later` samples late.

    This is the inverse of `responses`: least squares in each bin, for white playback.
    """
    (mics, speakers, _), hop, frame = responses.shape, stft.hop, len(stft.analysis)
    frames, (lags, overlap) = -(-size // speakers), _overlap(stft)
    spare = 2 * frame + frames * hop + abs(later)
    padded = np.pad(responses, ((0, 0), (0, 0), (spare, spare)))
    times = hop * np.arange(frames)[:, None]
    near = padded[..., spare - later + times + lags] * overlap
    folded = near[..., frame - 1 :] + np.pad(near[..., : frame - 1], [(0, 0)] * 3 + [(1, 0)])
    turns = np.exp(-2j * np.pi * fft.rfftfreq(frame) * times)
    shared = np.interp(times - times.T, lags, overlap, 0, 0) + _RIDGE * np.eye(frames)
    weights = np.linalg.inv(shared) @ (fft.rfft(folded) * turns) * turns.conj()
    return weights.swapaxes(1, 2).reshape(mics, frames * speakers, -1)[:, :size]


def _overlap(stft: Stft) -> tuple[Signal, Signal]:
    """Lags, and how far two windows that are so far apart overlap."""
    window, frame = stft.analysis.astype(np.float64), len(stft.analysis)
    lags = np.arange(1 - frame, frame)
    return lags, fft.irfft(np.abs(fft.rfft(window, 2 * frame)) ** 2)[lags] / (window @ window)
