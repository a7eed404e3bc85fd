"""How far apart the ears are under crosstalk filters designed from identified paths.

    python benchmarks/crosstalk.py ROOM.sofa ...

Each file has binaural responses for 37 sources from 90 to -90 degrees, as the Surrey rooms do. The
two at ±30 degrees play white noise for 20 s, with noise 40 dB down. The separation is measured on
the true paths, in third octaves from 315 Hz to 6.3 kHz.
"""

import sys
from pathlib import Path

import numpy as np
from common import header, row

import echofold
from echofold.audio import responses
from echofold.audio.levels import rms
from echofold.paths.crosstalk import separation
from echofold.scenes.rooms import hear
from echofold.scores.paths import system_distance

SOURCES, SECONDS = [12, 24], 20


def main():
    header("room", "taps", "system distance dB", "worst band dB", "median band dB")
    for path in map(Path, sys.argv[1:]):
        room, rng = responses.read(path), np.random.default_rng(0)
        paths, rate = room.responses[SOURCES, :, 0].swapaxes(0, 1), room.rate
        ref, taps = rng.normal(0, 0.1, (SECONDS * rate, 2)), paths.shape[2]
        echo = sum(hear(ref[:, k], paths[:, k].T) for k in (0, 1))
        mic = echo + rng.normal(0, rms(echo) / 100, echo.shape)
        found = echofold.identify(mic, ref, rate, taps=taps, every_s=SECONDS).absolute()
        hertz, apart_db = separation(paths, echofold.Crosstalk(found, rate).filters, rate)
        apart_db = apart_db[:, (hertz > 300) & (hertz < 6500)]
        distance_db = system_distance(paths, found[..., :taps])
        row(path.stem, taps, *map(float, (distance_db, apart_db.min(), np.median(apart_db))))


if __name__ == "__main__":
    main()
