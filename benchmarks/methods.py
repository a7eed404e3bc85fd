"""Every method on the same simulated scenes, and the published filters' speed beside their peers.

python benchmarks/methods.py [--tdkf]
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import best_s, children_s, header, row
from pyroomacoustics.adaptive import NLMS

import echofold
from echofold.audio import files
from echofold.audio.levels import at_level, gain, rms
from echofold.audio.responses import Responses
from echofold.echo.streams import in_step
from echofold.scenes import demo, devices
from echofold.scenes.rooms import Room, hear
from echofold.scores.paths import distance_over_time

RATE, SECONDS, TALK_S, DELAY = 16000, 15, 10, 480
VOICES = ("ljspeech", "john", "cori")
METHODS = ["kalman", "stft-rls", "dual-path", "nlms", "fdkf"]


def scene(index, mics=1, speakers=1):
    """Playback from one far talker, noise 45 dB down, and a local talker 5 dB down from 10 s."""
    far, near = (np.resize(demo.voice(VOICES[(index + k) % 3]), SECONDS * RATE) for k in (0, 1))
    ref = far[:, None] if speakers == 1 else hear(far, Room(0.2, 6, 9).response(RATE, speakers))
    rooms = [Room(0.25 + 0.1 * index, 3, 10 * index + k).response(RATE, mics) for k in range(3)]
    echo = at_level(devices.delay(sum(map(hear, ref.T, rooms)), DELAY), 0.05)
    talker = devices.delay(at_level(hear(near, rooms[2]), 0.05 * gain(-5)), TALK_S * RATE)
    noise = np.random.default_rng(index).normal(0, 0.05 * gain(-45), echo.shape)
    return np.float32(echo + talker + noise), np.float32(ref), talker


def streamed(mic, ref, **options):
    canceller = echofold.Canceller(
        RATE, mic.shape[1], ref.shape[1], **{"suppress": False, **options}
    )
    blocks = ((mic[at : at + 160], ref[at : at + 160]) for at in range(0, len(mic), 160))
    return np.concatenate(list(in_step(canceller, blocks)))


def quality(scenes, **options):
    def over(a, b, start_s, stop_s):
        return 20 * np.log10(
            rms(a[start_s * RATE : stop_s * RATE]) / rms(b[start_s * RATE : stop_s * RATE])
        )

    outs = [(mic, talker, streamed(mic, ref, **options)) for mic, ref, talker in scenes]
    scores = [
        (over(m, o, 0, 2), over(m, o, 5, TALK_S), over(t, o - t, TALK_S, SECONDS))
        for m, t, o in outs
    ]
    return [round(value) for value in np.mean(scores, axis=0)]


def distance(method, taps):
    """After 8 s of white playback through 2 by 2 paths, with noise 40 dB down."""
    rng = np.random.default_rng(0)
    paths = np.array([Room(0.12, 3, k).response(RATE, 2)[:taps].T for k in (0, 1)]).swapaxes(0, 1)
    ref = rng.normal(0, 0.1, (8 * RATE, 2))
    echo = sum(hear(ref[:, k], paths[:, k].T) for k in (0, 1))
    mic = echo + rng.normal(0, rms(echo) / 100, echo.shape)
    track = echofold.identify(mic, ref, RATE, taps=taps, method=method, every_s=8)
    return round(distance_over_time(Responses(paths[None], RATE, np.zeros(1, int)), track)[-1])


def times_real(work, seconds=SECONDS, **options):
    return round(seconds / best_s(work, **options))


def anlms(mic, ref, taps):
    """Less the time that ffmpeg takes with the shortest filter."""
    with tempfile.TemporaryDirectory() as folder:
        for name, audio in (("mic.wav", mic), ("ref.wav", ref)):
            files.write(Path(folder, name), audio, RATE)

        def cost(order):
            words = (
                f"ffmpeg -i ref.wav -i mic.wav -filter_complex anlms=order={order}:mu=0.5 -f null -"
            )
            run = partial(
                subprocess.run, words.split(), cwd=folder, check=True, capture_output=True
            )
            return best_s(run, children_s)

        return round(SECONDS / (cost(taps) - cost(16)))


def main():
    mono, stereo = ([scene(k, n, n) for k in range(3)] for n in (1, 2))
    array, columns = scene(0, 5)[:2], ("first 2 s", "ERLE", "SDR")
    if "--tdkf" in sys.argv:
        began = time.process_time()
        scores = quality(mono[:1], method="tdkf", taps=2000, bits=32)
        row("tdkf", *scores, round((time.process_time() - began) / SECONDS * 1000))
        row("fdkf", *quality(mono[:1], method="fdkf", taps=2000))
        row("distance at 512 taps", distance("tdkf", 512))
        return
    header(
        "method",
        *columns,
        "stereo ERLE",
        "stereo SDR",
        "suppressed ERLE",
        "suppressed SDR",
        "distance",
        "CPU ms/s",
    )
    for method in METHODS:
        more = quality(stereo, method=method)[1:] + quality(mono, method=method, suppress=True)[1:]
        cost = 1000 * best_s(partial(streamed, *mono[0][:2], method=method)) / SECONDS
        row(f"`{method}`", *quality(mono, method=method), *more, distance(method, 2000), cost)

    print()
    header("times real time", "stream", "`cancel`", "stream, delay given")
    jobs = [("stft-rls", array, {}), ("dual-path", array, {})]
    jobs += [("fdkf", stereo[0][:2], {"taps": 2000}), ("nlms", mono[0][:2], {"taps": 2000})]
    for method, (mic, ref), settings in jobs:
        options = {"method": method, "suppress": False, **settings}
        ways = (
            partial(streamed, mic, ref),
            partial(echofold.cancel, mic, ref, RATE),
            partial(streamed, mic, ref, delay_s=0.02),
        )
        row(
            f"`{method}`, {mic.shape[1]} × {ref.shape[1]}",
            *(times_real(partial(way, **options)) for way in ways),
        )
    mic, ref, _ = mono[0]
    theirs, second = (
        NLMS(2000),
        list(zip(ref[RATE : 2 * RATE, 0], mic[RATE : 2 * RATE, 0], strict=True)),
    )
    row("pyroomacoustics' NLMS", "", "", times_real(lambda: [theirs.update(*s) for s in second], 1))
    row("ffmpeg's `anlms`", "", "", anlms(mic, ref, 2000))


if __name__ == "__main__":
    main()
