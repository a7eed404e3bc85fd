"""CPU time of the stream, the function and the command, beside SpeexDSP and WebRTC AEC3.

python benchmarks/speed.py [--pairs FOLDER]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import STREAMS, best_s, header, int16, pairs, row, run_stream

from echofold import Canceller, cancel
from echofold.audio import files
from echofold.audio.levels import at_level
from echofold.scenes import demo, devices
from echofold.scenes.rooms import Room, hear

SHAPES = [  # rate, microphones, loudspeakers, seconds
    (16000, 1, 1, 10),
    (16000, 1, 1, 300),
    (16000, 2, 2, 30),
    (16000, 5, 1, 30),
    (48000, 1, 1, 30),
    (48000, 16, 8, 10),
]


def scene(rate, mics, speakers, seconds):
    """Playback throughout, and a talker in the second half."""
    samples = rate * seconds
    voice = np.resize(demo.voice("ljspeech", rate), samples)
    ref = np.stack([np.roll(voice, k * rate) for k in range(speakers)], axis=1)
    echo = sum(hear(channel, Room(seed=k).response(rate, mics)) for k, channel in enumerate(ref.T))
    talker = hear(np.resize(demo.voice("john", rate), samples), Room(seed=99).response(rate, mics))
    mic = at_level(devices.delay(echo, rate // 20), 0.04) + at_level(
        devices.delay(talker, samples // 2), 0.02
    )
    return mic + np.random.default_rng(0).normal(0, 3e-4, mic.shape), ref, rate


def command_s(mic, ref, rate):
    with tempfile.TemporaryDirectory() as folder:
        files.write(Path(folder, "mic.wav"), mic, rate)
        files.write(Path(folder, "ref.wav"), ref, rate)
        words = [sys.executable, "-m", "echofold", "cancel", "mic.wav", "ref.wav", "-o", "out.wav"]
        return best_s(
            partial(subprocess.run, words, cwd=folder, check=True, capture_output=True),
            time.monotonic,
        )


def measure(name, clips):
    clips = [(int16(mic), int16(ref), rate) for mic, ref, rate in clips]
    seconds = sum(len(mic) / rate for mic, _, rate in clips)
    systems = [*(partial(run_stream, stream) for stream in STREAMS), cancel]
    costs = [
        1000 * sum(best_s(partial(system, *clip)) for clip in clips) / seconds for system in systems
    ]
    row(name, *costs, float(np.mean([command_s(*clip) for clip in clips[:3]])))


def block_times():
    """100,000 blocks of 10 ms, with a jump in the delay every 20 s."""
    mic, ref, rate = scene(16000, 1, 1, 40)
    mic[20 * rate :] = devices.delay(mic, 700)[20 * rate :]
    mic, ref = (np.float32(audio).reshape(-1, 160) for audio in (mic, ref))
    canceller, times = Canceller(rate), np.empty(100_000)
    for index in range(len(times)):
        blocks = mic[index % len(mic)], ref[index % len(mic)]
        began = time.perf_counter()
        canceller.process(*blocks)
        times[index] = time.perf_counter() - began
    header("10 ms block, µs", "median", "99%", "99.9%", "longest")
    row(
        "default, 16 kHz mono", *(round(t) for t in 1e6 * np.percentile(times, [50, 99, 99.9, 100]))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=Path, help="a folder of NAME_mic.wav and NAME_ref.wav")
    folder = parser.parse_args().pairs
    Canceller(16000)
    header("CPU ms per second of audio", *STREAMS, "`cancel()`", "command, wall s")
    if folder:
        measure(folder.name, pairs(folder))
        return
    for rate, mics, speakers, seconds in SHAPES:
        measure(
            f"{rate // 1000} kHz, {mics} × {speakers}, {seconds} s",
            [scene(rate, mics, speakers, seconds)],
        )
    print()
    block_times()


if __name__ == "__main__":
    main()
