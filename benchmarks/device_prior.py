"""What a device prior adds in the first second of a cold stream, in double talk.

    python benchmarks/device_prior.py [SPEECH_FOLDER]

The device is the simulated `glasses5`. Each fit has its own head, slip, microphone errors and room.
The priors come from five fits, and are tried on forty others, with the volume up to 6 dB away.
"""

import sys
from pathlib import Path

import numpy as np
from common import header, row

import echofold
from echofold.audio.geometry import load_geometry
from echofold.audio.levels import at_level, gain, rms
from echofold.echo.streams import in_step
from echofold.scenes import demo, devices
from echofold.scenes.acoustics import draw_acoustics
from echofold.scenes.rooms import hear
from echofold.scenes.speech import Corpus, audio_files

RATE, DELAY, FITS, TRIALS = 16000, 640, 5, 40
GLASSES = load_geometry("glasses5")


def shipped_voice(rng, samples, rate):
    voice = demo.voice(rng.choice(["ljspeech", "john", "cori"]))
    return np.resize(np.roll(voice, -rng.integers(len(voice))), samples)


def recording(voice, seed, seconds, delay=DELAY, volume_db=0):
    """Echo, talker and reference. Both talk from the start, equally loud in the first second."""
    rng = np.random.default_rng(seed)
    fit, ref, words = draw_acoustics(rng, GLASSES), *(talking(voice, rng, seconds) for _ in "ab")
    echo = devices.delay(sum(hear(ref, path) for path in fit.loudspeakers), delay)
    echo *= gain(rng.uniform(-volume_db, volume_db) - 30)
    talker = at_level(hear(words, fit.wearer[0]), 1)
    talker *= rms(echo[:RATE]) / rms(talker[:RATE])
    return echo + rng.normal(0, rms(echo) * gain(-45), echo.shape), talker, ref


def talking(voice, rng, seconds):
    while rms((speech := at_level(voice(rng, seconds * RATE, RATE), 0.05))[:RATE]) < 0.04:
        pass
    return speech


def first_second(trials, **options):
    scores = []
    for echo, talker, ref in trials:
        canceller = echofold.Canceller(RATE, GLASSES.channels, **options)
        out = np.concatenate(list(in_step(canceller, [(echo + talker, ref)])))
        scores.append(20 * np.log10(rms(echo[:RATE]) / rms((out - talker)[:RATE])))
    return float(np.mean(scores))


def main():
    voice = Corpus(audio_files([Path(sys.argv[1])])) if sys.argv[1:] else shipped_voice
    known = [recording(voice, seed, 12) for seed in range(FITS)]
    found = [echofold.identify(echo, ref, RATE, method="kalman") for echo, _, ref in known]
    running = echofold.Canceller(RATE, GLASSES.channels)
    running.process(known[0][0], known[0][2])
    other = echofold.Canceller(RATE, GLASSES.channels)
    other.process(np.roll(known[0][0], 2, axis=1) * [1, -1, 1, -1, 1], known[0][2])
    priors = {
        "none": None,
        f"learned from {FITS} fits": echofold.learn_prior(found, RATE),
        "taken from one running canceller": running.prior(),
        "of another device": other.prior(),
    }
    delays = {"same delay": lambda seed: DELAY, "new delay": lambda seed: DELAY + 37 * seed % 1600}
    sets = [
        [recording(voice, seed, 2, delay(seed), 6) for seed in range(100, 100 + TRIALS)]
        for delay in delays.values()
    ]
    header("ERLE in dB with a prior", *(f"{d}, {m}" for d in delays for m in ("linear", "default")))
    for name, prior in priors.items():
        row(
            name, *(first_second(s, prior=prior, suppress=on) for s in sets for on in (False, True))
        )


if __name__ == "__main__":
    main()
