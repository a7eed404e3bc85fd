"""Statistical room responses: a direct path, a few reflections and a diffuse tail."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

from echofold.audio.levels import Signal, gain

SOUND_M_PER_S = 343.0
LEAD_S = 0.002  # room for the ringing ahead of a fractional delay
_OCTAVES_HZ = (250, 1000, 4000, 16000)


@dataclass(frozen=True)
class Room:
    """One source heard by several microphones. `moved_m` shifts the device in the same room."""

    rt60_s: float = 0.3
    direct_db: float = 6.0  # the direct sound over all that is reflected
    seed: int = 0

    def response(self, rate: int, mics: int = 1, moved_m: float = 0.0) -> Signal:
        """(taps, mics), of about unit energy, with the direct path at `LEAD_S`."""
        rng = np.random.default_rng(self.seed)
        taps = fft.next_fast_len(round((0.04 + 0.8 * self.rt60_s) * rate), real=True)
        hertz = fft.rfftfreq(taps, 1 / rate)[:, None]

        def arrival(delay_s: float, moves: float) -> Signal:
            metres = rng.uniform(0, 0.1, mics) * (mics > 1) + moves * moved_m * rng.uniform(-1, 1)
            return np.exp(-2j * np.pi * hertz * (LEAD_S + delay_s + metres / SOUND_M_PER_S))

        direct = arrival(0, 0.05)  # the loudspeaker and the microphone mostly move together
        early = sum(
            arrival(delay_s, 1) * rng.normal() * np.exp(-delay_s / 0.015)
            for delay_s in rng.uniform(0.0005, 0.025, 10)
        )
        # A diffuse field decorrelates over half a wavelength.
        turn = np.pi * moved_m * hertz / SOUND_M_PER_S
        here, there = (self._tail(rng, taps, rate, mics) for _ in range(2))
        tail = np.cos(turn) * here + np.sin(turn) * there
        reflected = _unit(_unit(early / (1 + 1j * hertz / 6000)) + _unit(tail))
        # A converter's filter. Without it a fractional delay would ring on at half the rate.
        converter = np.sin(np.pi / 2 * np.minimum((1 - 2 * hertz / rate) / 0.06, 1)) ** 2
        spectrum = _unit(direct + gain(-self.direct_db) * reflected) * converter
        return fft.irfft(spectrum, taps, axis=0)

    def _tail(self, rng: np.random.Generator, taps: int, rate: int, mics: int) -> Signal:
        """The spectrum of decaying noise whose high octaves die first."""
        time_s = np.maximum(np.arange(taps)[:, None] / rate - LEAD_S, 0)
        noise = rng.normal(size=(taps, mics)) * np.minimum(time_s / 0.01, 1)
        octaves = np.log2(np.maximum(fft.rfftfreq(taps, 1 / rate), 1))
        spectrum = np.zeros((len(octaves), mics), complex)
        for share, scale in zip(np.eye(len(_OCTAVES_HZ)), (1.1, 1.0, 0.75, 0.35), strict=True):
            decayed = noise * 10 ** (-3 * time_s / (scale * self.rt60_s))
            weight = np.interp(octaves, np.log2(_OCTAVES_HZ), share)[:, None]
            spectrum += weight * fft.rfft(decayed, axis=0)
        return spectrum


def hear(source: Signal, response: Signal) -> Signal:
    """`source` (samples,) through `response` (taps, mics), cut to the source's length."""
    return np.asarray(signal.oaconvolve(source[:, None], response, axes=0)[: len(source)])


def _unit(spectrum: Signal) -> Signal:
    return np.asarray(spectrum / np.sqrt(np.mean(np.abs(spectrum) ** 2)))
