"""The shipped voices, and the scene that `echofold demo` makes of them."""

from pathlib import Path

import numpy as np

from echofold.audio import files
from echofold.audio.levels import Signal, at_level, gain
from echofold.scenes import devices, sounds
from echofold.scenes.calls import Call
from echofold.scenes.rooms import Room, hear

VOICES = Path(__file__).with_name("voices")
_RATE = 16000


def voice(name: str, rate: int = _RATE) -> Signal:
    """(samples,) of synthetic speech: `ljspeech`, `john` or `cori`."""
    track = files.read(VOICES / f"{name}.flac").track.resampled(rate)
    return track.read(0, track.samples)[:, 0].astype(np.float64)


def demo_call() -> Call:
    """An assistant on a small, overdriven loudspeaker. At 6 s a quieter person talks over it."""
    samples, rng = 14 * _RATE, np.random.default_rng(0)
    ref = voice("ljspeech")[:samples]
    sound = devices.band_limit(devices.distort(ref, 18, 0.1, 3), _RATE, 200, _RATE)
    echo = hear(devices.drift(sound, _RATE, 60), Room(0.35, 6, seed=1).response(_RATE))[:, 0]
    echo = at_level(devices.delay(echo, round(0.08 * _RATE)), gain(-24))
    words = hear(voice("john")[: 6 * _RATE], Room(0.35, 6, seed=2).response(_RATE))[:, 0]
    talker = np.pad(at_level(words, gain(-29)), (6 * _RATE, samples - 12 * _RATE))
    noise = sounds.noise(rng, samples, _RATE) * gain(-65)
    return Call(echo + talker + noise, ref, talker, noise, _RATE)
