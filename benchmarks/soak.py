"""Hours of speech with drift, silences, new paths, talkers and clipping, through one stream.

    python benchmarks/soak.py [--hours 10] [--ppm 130]

Every hour has the same six rooms and the same speech, so that hours can be compared. Settled
minutes are judged apart from those that start with a new path, or with the end of muting or
clipping. It exits with 1 on a sample that is not finite, on memory that grows, or on a last hour
that is worse than the first: by 1 dB when settled, or by 3 dB after an upset, which varies more.
"""

import argparse
import itertools

import numpy as np
import psutil
import soxr
from common import header, row
from scipy import signal

from echofold import Canceller
from echofold.audio.levels import ratio_db
from echofold.scenes import demo
from echofold.scenes.rooms import Room

RATE = 16000
MINUTE = 60 * RATE
NEW_PATH, SILENT, MUTED, TALKER, CLIPPED = 0, 2, 4, 6, 8  # of each ten minutes


def minutes(ppm):
    """Endless (mic, ref). The delay starts at a second."""
    rng, waiting, ringing = np.random.default_rng(0), np.zeros(RATE, np.float32), 0.0
    voices = np.float32(np.concatenate([demo.voice(name) for name in ("ljspeech", "john", "cori")]))
    clock = soxr.ResampleStream(RATE, RATE * (1 + ppm * 1e-6), 1)
    noise = rng.normal(0, 3e-4, MINUTE).astype(np.float32)
    for scene in itertools.cycle(range(6)):
        rng = np.random.default_rng(scene)
        response = np.float32(Room(seed=int(rng.integers(2**31))).response(RATE)[:, 0])
        for event in range(10):
            ref, talker = (np.roll(voices, rng.integers(len(voices)))[:MINUTE] for _ in range(2))
            ref = ref * (event != SILENT)
            played, waiting = np.split(np.append(waiting, clock.resample_chunk(ref)), [MINUTE])
            echo = signal.oaconvolve(played, response)
            echo[: len(response) - 1] += ringing
            mic, ringing = echo[:MINUTE] + noise + talker * (event == TALKER), echo[MINUTE:]
            yield (np.clip(8 * mic, -1, 1) if event == CLIPPED else mic * (event != MUTED)), ref


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=10)
    parser.add_argument("--ppm", type=float, default=130, help="positive: the delay grows")
    arguments = parser.parse_args()
    streams = [Canceller(RATE, suppress=suppress) for suppress in (False, True)]
    audio, hours, late = minutes(arguments.ppm), [], streams[0].latency
    kinds = [f"{mode}, {when}" for when in ("settled", "upset") for mode in ("linear", "default")]
    header("mean ERLE in hour", *kinds, "delay, ms", "drift, ppm", "MB")
    for hour in range(1, arguments.hours + 1):
        settled, upset = [], []
        for minute in range(60):
            mic, ref = next(audio)
            outs = [stream.process(mic, ref) for stream in streams]
            if not np.isfinite(outs).all():
                raise SystemExit(f"a sample is not finite in hour {hour}")
            if minute % 10 not in (SILENT, MUTED, TALKER, CLIPPED):
                kind = upset if minute % 10 in (NEW_PATH, MUTED + 1, CLIPPED + 1) else settled
                kind.append([ratio_db(mic @ mic, out[late:] @ out[late:]) for out in outs])
        stats, size_mb = streams[1].stats, psutil.Process().memory_info().rss >> 20
        hours.append([*np.mean(settled, axis=0), *np.mean(upset, axis=0), size_mb])
        row(hour, *map(float, hours[-1][:-1]), stats.delay_ms, stats.drift_ppm, size_mb)
    *gained_db, grown_mb = np.subtract(hours[-1], hours[0])
    if np.less(gained_db, [-1, -1, -3, -3]).any() or grown_mb > 30:
        raise SystemExit("the last hour is worse than the first")


if __name__ == "__main__":
    main()
