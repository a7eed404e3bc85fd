"""The recent past of the microphones and the reference, and their spectra at any time in it."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from echofold.audio import stft as transform
from echofold.audio.levels import Signal
from echofold.audio.ring import Ring, new_ring
from echofold.audio.stft import Stft
from echofold.compiled import lanes
from echofold.compiled.kernels import kernel
from echofold.compiled.lanes import COMPLEX, LaneArray, load, store

PAST_HOPS = 32  # how far back the microphones can be read
LONGEST_DELAY_S = 6  # 300 ppm adds a second of delay each hour


class Signals(NamedTuple):
    stft: Stft
    mic: Ring
    ref: Ring
    mic_spectra: LaneArray  # (mics, groups)
    ref_spectra: LaneArray  # (speakers, groups)
    longest_delay: int  # samples


def new_signals(rate: int, mics: int, speakers: int, taps: int, sets: int) -> Signals:
    stft = transform.new_stft(rate, mics + speakers + 1)
    frame, groups = len(stft.analysis), len(stft.bins)
    return Signals(
        stft,
        new_ring(mics * sets, PAST_HOPS * stft.hop, frame),
        new_ring(speakers, LONGEST_DELAY_S * rate + (PAST_HOPS + taps) * stft.hop, frame),
        lanes.zeros((mics, groups), COMPLEX),
        lanes.zeros((speakers, groups), COMPLEX),
        LONGEST_DELAY_S * rate,
    )


@register_jitable
def mix_weight(channel: Any) -> Any:
    """For one mix of all channels. The weights differ, so that opposite channels do not cancel."""
    return 2 / (2 + channel)


def mix_weights(channels: int) -> Signal:
    """(channels, 1), summing to one."""
    weights = mix_weight(np.arange(channels, dtype=np.float32))[:, None]
    return weights / weights.sum()


@kernel
def analyse(signals: Signals, end: int, delay: float, mix_delay: int) -> int:
    """Set the spectra to the frame that ends at time `end`, with the reference `delay` late.

    Returns the STFT's row that holds the mix of the reference, `mix_delay` samples late.
    """
    stft, mics, speakers = signals.stft, len(signals.mic_spectra), len(signals.ref_spectra)
    whole = max(math.floor(delay + 0.5), 0)  # the future can be had only as a turn of phase
    mix = speakers + mics
    for speaker in range(speakers):
        transform.add_frame(stft, speaker, signals.ref, speaker, end - whole, 0.0, 1.0)
        keep = 1.0 if speaker else 0.0
        transform.add_frame(
            stft, mix, signals.ref, speaker, end - mix_delay, keep, mix_weight(speaker)
        )
    for mic in range(mics):
        transform.add_frame(stft, speakers + mic, signals.mic, mic, end, 0.0, 1.0)
    transform.forward(stft, mix + 1)
    for speaker in range(speakers):
        transform.delayed_spectrum(stft, speaker, delay - whole, signals.ref_spectra[speaker])
    for mic in range(mics):
        for g in range(len(stft.bins)):
            store(signals.mic_spectra[mic, g], transform.spectrum(stft, speakers + mic, g))
    return mix


@kernel
def add_power(spectra: LaneArray, weight: float, sums: LaneArray) -> None:
    """Add `weight` times the power of `spectra` (channels, groups) to `sums` (groups,)."""
    for channel in range(len(spectra)):
        for g in range(len(sums)):
            store(sums[g], load(sums[g]) + lanes.power(load(spectra[channel, g])) * weight)


@kernel
def mean_power(spectra: LaneArray) -> float:
    """Of `spectra` (channels, groups): summed over the bins, averaged over the channels."""
    power = lanes.fill(0)
    for channel in range(len(spectra)):
        for g in range(spectra.shape[1]):
            power += lanes.power(load(spectra[channel, g]))
    return lanes.total(power) / len(spectra)
