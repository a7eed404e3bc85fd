"""Synthesised noise and music. Signals here are (samples,)."""

import numpy as np
from scipy import fft

from echofold.audio.levels import Signal, at_level, gain
from echofold.scenes.devices import colour


def noise(rng: np.random.Generator, samples: int, rate: int) -> Signal:
    """Coloured noise of unit RMS, at times with a hum, a slow swell or knocks."""
    hertz = np.maximum(fft.rfftfreq(samples, 1 / rate), rng.uniform(20, 200))
    tilted = fft.irfft(fft.rfft(rng.normal(size=samples)) / hertz ** rng.uniform(0, 1.2), samples)
    sound = at_level(colour(rng, tilted, rate, 4), 1)
    time_s = np.arange(samples) / rate
    if rng.random() < 0.2:
        sound += rng.uniform(0, 1.5) * _tone(rng, time_s, rng.uniform(50, 400), rate)
    if rng.random() < 0.3:
        sound *= np.exp(rng.uniform(0, 0.5) * np.sin(time_s * rng.uniform(0.5, 10)))
    if rng.random() < 0.2:
        for start in rng.integers(0, samples, rng.integers(1, 20)):
            _add(sound, start, gain(rng.uniform(5, 25)) * _knock(rng, rate))
    return at_level(sound, 1)


def music(rng: np.random.Generator, samples: int, rate: int) -> Signal:
    """A bass, a few voices and drums on one beat, of unit RMS."""
    beat = round(rng.uniform(0.15, 0.4) * rate)
    scale_hz = rng.uniform(41, 62) * 2 ** (np.array([0, 2, 4, 5, 7, 9, 11]) / 12)
    mix = np.zeros(samples)
    for octave in (rng.integers(0, 2), *rng.integers(2, 5, rng.integers(1, 5))):
        level, decay_s, start = gain(rng.uniform(-12, 0)), rng.uniform(0.08, 1.5), 0
        while start < samples:
            time_s = np.arange(beat * rng.choice([1, 1, 2, 4])) / rate
            shape = np.exp(-time_s / decay_s) * np.minimum(
                np.minimum(time_s, time_s[::-1]) / 0.01, 1
            )
            note = _tone(rng, time_s, rng.choice(scale_hz) * 2.0**octave, rate)
            _add(mix, start, level * shape * note)
            start += len(time_s)
    kit = [_knock(rng, rate) * gain(rng.uniform(-20, 0)) for _ in range(3)]
    for start in range(0, samples, beat):
        _add(mix, start, kit[rng.integers(len(kit))])
    return at_level(mix, 1)


def _tone(rng: np.random.Generator, time_s: Signal, pitch_hz: float, rate: int) -> Signal:
    orders = np.arange(1, min(12, int(rate / 2 / pitch_hz)) + 1)
    weights = rng.uniform(0.2, 1, len(orders)) / orders ** rng.uniform(0.6, 2)
    turns = np.outer(orders * pitch_hz, time_s) % 1
    return np.asarray(weights @ np.sin(2 * np.pi * turns, dtype=np.float32))


def _knock(rng: np.random.Generator, rate: int) -> Signal:
    time_s = np.arange(rate // 5) / rate
    burst = rng.normal(size=len(time_s)) * np.exp(-time_s / rng.uniform(0.003, 0.05))
    return at_level(colour(rng, burst, rate, 9), 0.3)


def _add(mix: Signal, start: int, sound: Signal) -> None:
    mix[start : start + len(sound)] += sound[: len(mix) - start]
