"""The streaming STFT: 32 ms frames every 8 ms, with 20 ms of latency.

The analysis window is a whole Hann window, whose low side lobes let each bin be filtered alone.
The synthesis window covers only the newest 20 ms of the frame, and that alone sets the latency.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from rocket_fft import c2r, r2c

from echofold.audio.levels import Signal
from echofold.audio.ring import Ring, since
from echofold.compiled import lanes
from echofold.compiled.kernels import inlined, kernel
from echofold.compiled.lanes import LaneArray, load, store

HOP_S = 0.008
OVERLAP = 4  # hops in a frame
SYNTHESIS_S = 0.020
_BATCH = 4  # the FFT library transforms four rows at once, in the time of one and a half


class Stft(NamedTuple):
    hop: int
    analysis: Signal  # (frame,)
    synthesis: Signal  # (span,), for the end of the frame
    bins: LaneArray  # (groups,), each lane's bin number
    frames: Signal  # (rows, frame), scratch
    spectra: Signal  # (rows, groups * WIDTH), scratch
    pairs: LaneArray  # (rows, groups), a view of `spectra`
    axes: Signal


@functools.cache
def hop_for(rate: int) -> int:
    """The size nearest to `HOP_S` that the FFT is quick on."""
    sizes = (2**a * 3**b * 5**c for a in range(11) for b in range(5) for c in range(4))
    return min(sizes, key=lambda size: abs(size - HOP_S * rate))


def new_stft(rate: int, rows: int) -> Stft:
    return framed(hop_for(rate), OVERLAP * hop_for(rate), rows, int(SYNTHESIS_S * rate))


def framed(hop: int, frame: int, rows: int, span: int | None = None) -> Stft:
    """An STFT of any size. Its synthesis window covers the newest `span` samples, or all."""
    span = span or frame
    analysis = np.sin(np.pi * (np.arange(frame) + 0.5) / frame) ** 2
    taper = np.sin(np.pi * (np.arange(span) + 0.5) / span)
    phases = np.arange(span) % hop
    synthesis = taper / np.bincount(phases, taper * analysis[-span:])[phases]

    groups, rows = -(-(frame // 2 + 1) // lanes.WIDTH), -(-rows // _BATCH) * _BATCH
    spectra = lanes.zeros((rows, groups * lanes.WIDTH), np.complex64)
    return Stft(
        hop,
        # Scaled so that a sound has the same spectrum at every rate.
        (analysis / hop).astype(np.float32),
        (synthesis * hop / frame).astype(np.float32),
        lanes.pack(np.arange(groups * lanes.WIDTH)),
        lanes.zeros((rows, frame), np.float32),
        spectra,
        spectra.view(lanes.COMPLEX),
        np.arange(2, dtype=np.uint64),
    )


@kernel
def add_frame(
    stft: Stft, row: int, ring: Ring, channel: int, end: int, keep: float, weight: float
) -> None:
    """Row `row` becomes `keep` times itself plus `weight` times the frame that ends at `end`."""
    frame, window = stft.frames[row], stft.analysis
    samples, offset = since(ring, channel, end - len(window)), ring.offset[channel]
    old, new = np.float32(keep), np.float32(weight)
    for n in range(len(window)):
        frame[n] = old * frame[n] + new * window[n] * (samples[n] - offset)


@inlined
def _batched(rows: int) -> int:
    """The rows that go to the library together. One that is left over is quicker by itself."""
    return (rows + _BATCH - 2) // _BATCH * _BATCH


@kernel
def forward(stft: Stft, rows: int) -> None:
    """Transform the first `rows` frames."""
    batch, bins = _batched(rows), len(stft.analysis) // 2 + 1
    for row in range(rows):  # the lanes past the last bin
        set_spectrum(stft, row, stft.pairs.shape[1] - 1, lanes.join(0, 0))
    if batch:
        r2c(stft.frames[:batch], stft.spectra[:batch, :bins], stft.axes[1:], True, 1.0, 1)
    if batch < rows:
        r2c(stft.frames[batch], stft.spectra[batch, :bins], stft.axes[:1], True, 1.0, 1)


@kernel
def inverse(stft: Stft, rows: int) -> None:
    """Transform the first `rows` spectra back, unscaled."""
    batch, bins = _batched(rows), len(stft.analysis) // 2 + 1
    for spare in range(rows, batch):
        for group in range(stft.pairs.shape[1]):
            set_spectrum(stft, spare, group, lanes.join(0, 0))
    if batch:
        c2r(stft.spectra[:batch, :bins], stft.frames[:batch], stft.axes[1:], False, 1.0, 1)
    if batch < rows:
        c2r(stft.spectra[batch, :bins], stft.frames[batch], stft.axes[:1], False, 1.0, 1)


@inlined
def spectrum(stft: Stft, row: int, group: int) -> lanes.Lanes:
    return lanes.from_pairs(load(stft.pairs[row, group]))


@inlined
def set_spectrum(stft: Stft, row: int, group: int, value: lanes.Lanes) -> None:
    store(stft.pairs[row, group], lanes.to_pairs(value))


@kernel
def delayed_spectrum(stft: Stft, row: int, fraction: float, out: LaneArray) -> None:
    """Set `out` (groups,) to the spectrum of `row`, delayed by a `fraction` of a sample."""
    step = -2 * math.pi * fraction / len(stft.analysis)
    one, lane = complex(math.cos(step), math.sin(step)), 1 + 0j
    for k in range(lanes.WIDTH):
        out[0].re[k], out[0].im[k] = lane.real, lane.imag
        lane *= one
    turn, stride = load(out[0]), lanes.join(lane.real, lane.imag)
    for group in range(len(out)):
        store(out[group], spectrum(stft, row, group) * turn)
        turn *= stride


@kernel
def overlap_add(
    stft: Stft, row: int, used: bool, offset: float, sums: Signal, done: Signal
) -> None:
    """Add frame `row` and `offset` to `sums` (span,) if `used`; move a hop into `done`."""
    span, hop = len(stft.synthesis), stft.hop
    frame, window = stft.frames[row, -span:], stft.analysis[-span:]
    weight, level = np.float32(used), np.float32(offset * len(stft.analysis))
    for n in range(span):
        frame[n] = sums[n] + weight * stft.synthesis[n] * (frame[n] + level * window[n])
    for n in range(hop):
        done[n] = frame[n]
    rest = frame[hop:]
    for n in range(span - hop):
        sums[n] = rest[n]
