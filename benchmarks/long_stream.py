"""Hours of speech on drifting clocks: the linear stream's ERLE, delay and drift each hour.

python benchmarks/long_stream.py [--hours 3] [--ppm 300]
"""

import argparse

import numpy as np
import soxr
from common import header, row
from scipy import signal

from echofold import Canceller
from echofold.audio.levels import ratio_db
from echofold.scenes import demo
from echofold.scenes.rooms import Room

RATE = 16000
MINUTE = 60 * RATE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=3)
    parser.add_argument("--ppm", type=float, default=300, help="positive: the delay grows")
    arguments = parser.parse_args()
    rng, response = np.random.default_rng(0), Room().response(RATE)[:, 0]
    voices = np.concatenate([demo.voice(name) for name in ("ljspeech", "john", "cori")])
    clock = soxr.ResampleStream(RATE, RATE * (1 + arguments.ppm * 1e-6), 1, "float64")
    canceller, waiting, ringing = Canceller(RATE, suppress=False), np.zeros(RATE), 0.0
    header("hour", "ERLE of its worst minute, dB", "delay, ms", "drift, ppm")
    for hour in range(1, arguments.hours + 1):
        minutes_db = []
        for _ in range(60):
            ref = np.roll(voices, rng.integers(len(voices)))[:MINUTE]
            played, waiting = np.split(np.append(waiting, clock.resample_chunk(ref)), [MINUTE])
            echo = signal.oaconvolve(played, response)
            echo[: len(response) - 1] += ringing
            mic, ringing = echo[:MINUTE] + rng.normal(0, 3e-4, MINUTE), echo[MINUTE:]
            out = canceller.process(mic, ref)
            minutes_db.append(ratio_db(mic @ mic, out @ out))
        stats = canceller.stats
        row(hour, min(minutes_db[hour == 1 :]), stats.delay_ms, stats.drift_ppm)


if __name__ == "__main__":
    main()
