"""Random calls on random devices: one microphone, one loudspeaker, and all that goes wrong."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from echofold.audio.levels import Signal, at_level, gain, rms
from echofold.scenes import devices, sounds
from echofold.scenes.rooms import Room, hear

Voice = Callable[[np.random.Generator, int, int], Signal]  # (rng, samples, rate) -> one talker


@dataclass(frozen=True)
class Call:
    """Signals are (samples,). `mic` is the sum of `talker`, `noise` and the echo."""

    mic: Signal
    ref: Signal
    talker: Signal
    noise: Signal
    rate: int


def random_call(
    rng: np.random.Generator, voice: Voice, duration_s: float, rate: int, local_sounds: bool = True
) -> Call:
    """Without `local_sounds` there is only the echo, over steady noise 30 dB under it."""
    samples = round(duration_s * rate)
    ref = _playback(rng, voice, samples, rate)
    rt60_s = _log_uniform(rng, 0.12, 0.9)
    faults = 1.0 if rng.random() < 0.75 else 0.0  # scales the odds of each; good devices exist too
    sound = _loudspeaker(rng, ref, rate, faults)
    echo = at_level(_through_room(rng, sound, rate, rt60_s, faults), 1)
    echo = _through_drivers(rng, echo, rate)
    if rng.random() < 0.1:  # a volume step
        echo[rng.integers(samples) :] *= gain(rng.uniform(-12, 12))

    talker = np.zeros(samples)
    if local_sounds and rng.random() < 0.8:
        room = Room(rt60_s, rng.uniform(-3, 25), int(rng.integers(2**31)))
        speech = devices.colour(rng, voice(rng, samples, rate), rate, 3)
        speech = at_level(speech, gain(rng.uniform(-16, 10)))
        talker = hear(speech * _turns(rng, samples, rate, 3.5, 2.5), room.response(rate))[:, 0]
    noise = _background(rng, voice, samples, rate) * gain(rng.uniform(-55, -8 if faults else -25))
    if not local_sounds:
        noise = rng.normal(0, gain(-30), samples)
    elif rng.random() < 0.04:  # headphones
        echo *= 0

    mic = echo + talker + noise
    heard = _microphone(rng, mic, rate) if faults else mic
    # The microphone's gain acts on the talker and the noise too.
    kept = np.divide(heard, mic, out=np.ones(samples), where=mic != 0)
    level = min(gain(rng.uniform(-48, -14)) / rms(heard), 1 / np.abs(heard).max())
    ref = ref * gain(rng.uniform(-25, 0)) / np.abs(ref).max()
    return Call(heard * level, ref, talker * kept * level, noise * kept * level, rate)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _turns(rng: np.random.Generator, samples: int, rate: int, on_s: float, off_s: float) -> Signal:
    """A gate that opens for about `on_s` and closes for about `off_s`, with 20 ms ramps."""
    lengths_s = rng.uniform(0.2, 1.8, (samples // rate + 2, 2)) * [off_s, on_s]
    lengths_s[0, 0] *= rng.random()
    edges_s = np.cumsum(lengths_s)[:, None] + [0, 0.02]
    levels = np.resize([0.0, 1.0, 1.0, 0.0], edges_s.size)
    return np.interp(np.arange(samples) / rate, edges_s.ravel(), levels)


def _playback(rng: np.random.Generator, voice: Voice, samples: int, rate: int) -> Signal:
    ref = at_level((sounds.music if rng.random() < 0.15 else voice)(rng, samples, rate), 1)
    ref = devices.colour(rng, ref, rate, 3)
    if rng.random() < 0.6:
        ref *= _turns(rng, samples, rate, 4, 1)
    if rng.random() < 0.15:  # a telephone line
        ref = devices.band_limit(ref, rate, 200, rng.uniform(3400, 7000))
    if rng.random() < 0.6:
        ref += sounds.noise(rng, samples, rate) * gain(rng.uniform(-65, -20))
    return ref


def _loudspeaker(rng: np.random.Generator, ref: Signal, rate: int, faults: float) -> Signal:
    sound = ref
    if rng.random() < 0.5:  # a driver that protects a small loudspeaker from bass
        sound = devices.band_limit(sound, rate, _log_uniform(rng, 80, 500), rate)
    if rng.random() < 0.5 * faults:
        release_s = _log_uniform(rng, 0.03, 1)
        sound = devices.compress(sound, rate, rng.uniform(-10, 10), rng.uniform(1.3, 6), release_s)
    if rng.random() < 0.7 * faults:
        sound = devices.distort(sound, rng.uniform(3, 24), rng.uniform(0, 0.3), rng.uniform(2, 8))
    if rng.random() < 0.15 * faults:  # processing of which the reference knows nothing
        sound = sound * devices.wobble(rng, len(sound), rate, rng.uniform(1, 6))
    high_hz = rng.uniform(3500, 8000) if rng.random() < 0.2 else rate
    sound = devices.band_limit(sound, rate, _log_uniform(rng, 40, 800 if faults else 200), high_hz)
    if rng.random() < 0.35 * faults:
        sound = devices.rattle(rng, sound, rate, rng.uniform(-32, -10))
    return devices.colour(rng, sound, rate, rng.uniform(1, 6))


def _through_room(
    rng: np.random.Generator, sound: Signal, rate: int, rt60_s: float, faults: float
) -> Signal:
    room = Room(rt60_s, rng.uniform(-5, 18), int(rng.integers(2**31)))
    samples, kind = len(sound), rng.random()
    echo = hear(sound, room.response(rate))[:, 0]
    if kind < 0.1:  # put down somewhere else
        other = Room(rt60_s, rng.uniform(-5, 18), room.seed + 1).response(rate, moved_m=0.5)
        change = rng.integers(samples)
        echo[change:] = hear(sound, other)[change:, 0]
    elif kind < 0.5 * faults:  # from people shifting in their seats to a device in a moving hand
        step_m, places = _log_uniform(rng, 0.001, 0.05), 5
        stops = np.linspace(0, samples, samples // rate + 2)
        route = np.cumsum(rng.normal(0, 1, len(stops))) + rng.uniform(0, places)
        route = np.abs(route % (2 * places - 2) - places + 1)
        place = np.interp(np.arange(samples), stops, route)
        echo *= np.maximum(1 - place, 0)
        for index in range(1, places):
            there = hear(sound, room.response(rate, moved_m=index * step_m))[:, 0]
            echo += there * np.maximum(1 - np.abs(place - index), 0)
    return echo


def _through_drivers(rng: np.random.Generator, echo: Signal, rate: int) -> Signal:
    if rng.random() < 0.3:
        echo = devices.drift(echo, rate, np.clip(rng.normal(0, 100), -300, 300))
    delay_s = _log_uniform(rng, 0.003, 0.2) if rng.random() < 0.9 else rng.uniform(0.2, 1.2)
    late = devices.delay(echo, round(delay_s * rate))
    if rng.random() < 0.1:
        jump_s = _log_uniform(rng, 0.001, 0.2) * rng.choice([-1, 1])
        change = rng.integers(len(echo))
        late[change:] = devices.delay(echo, round(abs(delay_s + jump_s) * rate))[change:]
    return late


def _background(rng: np.random.Generator, voice: Voice, samples: int, rate: int) -> Signal:
    if rng.random() < 0.1:
        return at_level(np.sum([at_level(voice(rng, samples, rate), 1) for _ in range(6)], 0), 1)
    return sounds.noise(rng, samples, rate)


def _microphone(rng: np.random.Generator, mic: Signal, rate: int) -> Signal:
    kind = rng.random()
    if kind < 0.08:
        limit = rms(mic) * gain(rng.uniform(4, 16))
        return np.asarray(np.clip(mic, -limit, limit))
    if kind < 0.16:
        release_s = _log_uniform(rng, 0.1, 2)
        return devices.compress(mic, rate, rng.uniform(-8, 8), rng.uniform(2, 10), release_s)
    if kind < 0.24:
        return devices.gate(mic, rate, rng.uniform(-20, 0), rng.uniform(8, 60))
    return mic
