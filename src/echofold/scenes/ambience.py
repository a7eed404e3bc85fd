"""What a conversation must be heard through: bystanders, noise and the device's own voice."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from echofold.audio.levels import Signal, at_level, gain, rms
from echofold.errors import EchofoldError
from echofold.scenes import devices, sounds
from echofold.scenes.acoustics import Acoustics
from echofold.scenes.heads import RATE
from echofold.scenes.rooms import hear
from echofold.scenes.speech import Corpus
from echofold.scenes.turns import Voice


def bystanders(
    rng: np.random.Generator, voices: Sequence[Voice], room: Acoustics, samples: int
) -> tuple[Signal, float]:
    """Their sound (samples, mics), and the share of the time that they speak."""
    start, stop = _stretch(rng, samples)
    heard = []
    for voice, response in zip(voices, room.bystanders, strict=False):
        track = np.zeros(samples, np.float32)
        track[start:stop] = voice.monologue(stop - start) * gain(rng.uniform(-6, 0))
        heard.append(hear(track, response))
    return np.sum(heard, axis=0), (stop - start) / samples


def noise(
    rng: np.random.Generator,
    crowd: Sequence[Voice],
    recordings: Corpus | None,
    room: Acoustics,
    samples: int,
) -> Signal:
    """(samples, mics): a recording, babble or synthetic noise, and the microphones' own hiss."""
    kind = rng.random()
    if kind < 0.1:
        babble = [voice.monologue(samples) for voice in crowd]
        source = sum(np.roll(one, rng.integers(samples)) for one in babble * 2)
    elif kind < 0.15:
        source = sounds.music(rng, samples, RATE)
    elif kind < 0.6 and recordings:
        source = recordings(rng, samples, RATE)
    else:
        source = sounds.noise(rng, samples, RATE)
    # Each place plays the same loop from another point in it, so one convolution serves them all.
    spread = np.zeros((room.noises[0].shape[1], samples), np.float32)
    for index, response in enumerate(room.noises):
        at = (index * samples // len(room.noises) + np.arange(len(response))) % samples
        spread[:, at] += response.T
    heard = fft.irfft(fft.rfft(spread) * fft.rfft(np.asarray(source, np.float32)), samples).T
    hiss = rng.random(heard.shape, np.float32) - np.float32(0.5)
    return heard + hiss * (rms(heard) * gain(rng.uniform(-70, -5)))


def playback(
    rng: np.random.Generator, voice: Voice, room: Acoustics, samples: int, paths: Signal | None
) -> tuple[Signal, Signal]:
    """The reference (samples, 1), and its echo (samples, mics) from all loudspeakers at once."""
    start, stop = _stretch(rng, samples)
    ref = np.zeros(samples, np.float32)
    ref[start:stop] = voice.monologue(stop - start)
    ref *= gain(rng.uniform(-12, -2)) / max(np.abs(ref).max(), 1e-9)

    played = devices.band_limit(ref, RATE, rng.uniform(40, 400), RATE)
    if rng.random() < 0.3:
        played = devices.compress(played, RATE, rng.uniform(3, 12), rng.uniform(1.2, 3), 0.1)
    if rng.random() < 0.6:
        played = devices.distort(played, rng.uniform(10, 26), rng.uniform(0, 0.1), 3)
    played = devices.delay(devices.colour(rng, played, RATE, 2), int(rng.integers(RATE // 50)))

    responses = room.loudspeakers if paths is None else list(paths.transpose(1, 2, 0))
    mics = room.noises[0].shape[1]
    if responses[0].shape[1] != mics:
        raise EchofoldError(
            f"the measured paths have {responses[0].shape[1]} microphones, not the array's {mics}"
        )
    both = np.zeros((max(map(len, responses)), mics), np.float32)
    for response in responses:
        both[: len(response)] += response * gain(rng.uniform(-1.5, 1.5))
    return ref[:, None], hear(at_level(played, 1).astype(np.float32), both)


def _stretch(rng: np.random.Generator, samples: int) -> tuple[int, int]:
    """All of the time, or a good part of it."""
    length = round(samples * min(rng.uniform(0.3, 1.5), 1))
    start = int(rng.integers(samples - length + 1))
    return start, start + length
