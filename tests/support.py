"""Scenes and measures that the tests share. Signals are (samples, channels) unless they say not."""

import functools
import subprocess
import sys

import numpy as np

from echofold import Canceller
from echofold.audio.levels import at_level, gain, rms
from echofold.echo.streams import in_step
from echofold.scenes import demo, devices
from echofold.scenes.rooms import Room, hear

RATE = 16000
COMMAND = [sys.executable, "-m", "echofold"]


@functools.cache
def _voice(name, rate):
    return demo.voice(name, rate)


def speech(seconds, name="ljspeech", rate=RATE, start_s=0):
    voice = np.roll(_voice(name, rate), -round(start_s * rate))
    return np.resize(voice, (round(seconds * rate), 1))


def white(seconds, channels=1, rate=RATE, seed=0, level_db=-20):
    return np.random.default_rng(seed).normal(0, gain(level_db), (round(seconds * rate), channels))


def echo_of(ref, rate=RATE, mics=1, delay_s=0.03, seed=0, rt60_s=0.25, noise_db=-75):
    """The echo at -26 dBFS, over a little noise."""
    rooms = (Room(rt60_s, 6, seed + 100 * k).response(rate, mics) for k in range(ref.shape[1]))
    echo = sum(hear(channel, room) for channel, room in zip(ref.T, rooms, strict=True))
    echo = at_level(devices.delay(echo, round(delay_s * rate)), gain(-26))
    return echo + white(len(ref) / rate, mics, rate, seed + 1, noise_db)


def talker_over(mic, from_s, to_s=None, ser_db=-5, rate=RATE, name="john"):
    span = between(from_s, to_s, rate)
    talker = np.zeros_like(mic)
    words = speech(len(mic[span]) / rate, name, rate, start_s=0.25)[:, 0]
    talker[span] = hear(words, Room(0.25, 6, 77).response(rate, mic.shape[1]))
    talker[span] = at_level(talker[span], rms(mic[span]) * gain(ser_db))
    return talker


def between(from_s, to_s=None, rate=RATE):
    return slice(round(from_s * rate), to_s and round(to_s * rate))


def over_db(signal, rest, from_s=0, to_s=None, rate=RATE):
    span = between(from_s, to_s, rate)
    return 20 * np.log10(rms(signal[span]) / rms(rest[span]))


def linear(mic, ref, rate=RATE, **options):
    return Canceller(rate, mic.shape[1], ref.shape[1], suppress=False, **options)


def through(canceller, mic, ref):
    """The stream's output, lined up with `mic`."""
    return np.concatenate(list(in_step(canceller, [(mic, ref)])))


def stream(mic, ref, rate=RATE, **options):
    return through(linear(mic, ref, rate, **options), mic, ref)


def pcm(audio):
    return np.rint(audio * 32767).astype(np.int16)


def command(*words, **options):
    options = {"capture_output": True, "text": True, "timeout": 300, **options}
    return subprocess.run([*COMMAND, *map(str, words)], **options)


def random_paths(mics, speakers, taps, seed=0):
    """(mics, speakers, taps): a direct sound and a decaying tail."""
    rng = np.random.default_rng(seed)
    paths = rng.normal(0, taps**-0.5, (mics, speakers, taps)) * np.exp(-5 * np.arange(taps) / taps)
    paths[..., : taps // 16] = 0
    paths[..., taps // 16] = rng.uniform(0.3, 0.5, (mics, speakers))
    return paths


def through_paths(ref, paths, noise_db=-60):
    echo = sum(
        hear(channel, own.T) for channel, own in zip(ref.T, paths.swapaxes(0, 1), strict=True)
    )
    return echo + np.random.default_rng(9).normal(0, rms(echo) * gain(noise_db), echo.shape)
