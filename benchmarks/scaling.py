"""Streams on threads, the memory of each, and the command on ten times the audio.

python benchmarks/scaling.py
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from common import header, row
from speed import scene

from echofold import Canceller
from echofold.audio import files
from echofold.jobs.runner import cores

SECONDS, STREAMS = 20, 100


def serve(mic, ref, rate, block_ms):
    """`STREAMS` take turns, as on a server, so none finds its state in the cache. Gives MB each."""
    size, before = rate * block_ms // 1000, psutil.Process().memory_info().rss
    streams = [Canceller(rate, mic.shape[1], ref.shape[1]) for _ in range(STREAMS)]
    for at in range(0, len(mic), size):
        for stream in streams:
            stream.process(mic[at : at + size], ref[at : at + size])
    return (psutil.Process().memory_info().rss - before) / STREAMS / 2**20


def streams():
    ways = ("one thread", f"{cores()} threads", f"{cores()} processes")
    header("real-time streams", *ways, "MB each")
    for rate, mics, block_ms in ((16000, 1, 10), (16000, 1, 40), (16000, 5, 10), (48000, 1, 10)):
        mic, ref, _ = scene(rate, mics, 1, SECONDS)
        job = partial(serve, np.float32(mic), np.float32(ref), rate, block_ms)
        held = []
        for kind, count in zip(
            (ThreadPoolExecutor,) * 2 + (ProcessPoolExecutor,), (1, cores(), cores()), strict=True
        ):
            with kind(count) as pool:
                began = time.monotonic()
                sizes_mb = [run.result() for run in [pool.submit(job) for _ in range(count)]]
                held.append(round(count * STREAMS * SECONDS / (time.monotonic() - began)))
        row(f"{rate // 1000} kHz, {mics} × 1, blocks of {block_ms} ms", *held, sizes_mb[0])


def lengths():
    header("`echofold cancel`", "seconds", "most MB")
    for minutes in (6, 60):
        with tempfile.TemporaryDirectory() as folder:
            mic, ref, rate = scene(16000, 1, 1, 60)
            for name, audio in (("mic.wav", mic), ("ref.wav", ref)):
                with files.writer(Path(folder, name), rate, 1, minutes * len(audio)) as write:
                    for _ in range(minutes):
                        write(audio)
            words = [
                sys.executable,
                "-m",
                "echofold",
                "cancel",
                "mic.wav",
                "ref.wav",
                "-o",
                "o.wav",
            ]
            began, child = time.monotonic(), subprocess.Popen(words, cwd=folder)
            peak_kb = os.wait4(child.pid, 0)[2].ru_maxrss
            row(f"{minutes} minutes", time.monotonic() - began, peak_kb // 1024)


if __name__ == "__main__":
    lengths()  # first: a child's peak memory starts from its parent's
    print()
    Canceller(16000)
    streams()
