"""What the benchmarks share: the streams that are compared, and the audio that they run on."""

import resource
import time
from functools import partial

import numpy as np
import peers

from echofold import Canceller
from echofold.audio import files
from echofold.audio.blocks import like


def _echofold(rate, mics, speakers, suppress):
    return Canceller(rate, mics, speakers, suppress=suppress).process, rate // 100


STREAMS = {
    "SpeexDSP": peers.speex,
    "AEC3": peers.aec3,
    "linear": partial(_echofold, suppress=False),
    "default": partial(_echofold, suppress=True),
}


def run_stream(name, mic, ref, rate):
    """int16 in and out, block by block. The output keeps the stream's latency."""
    step, size = STREAMS[name](rate, mic.shape[1], ref.shape[1])
    starts = range(0, min(len(mic), len(ref)) - size + 1, size)
    return np.concatenate([step(mic[at : at + size], ref[at : at + size]) for at in starts])


def int16(audio):
    return np.ascontiguousarray(like(np.zeros((0, 0), np.int16), audio.reshape(len(audio), -1)))


def pairs(folder):
    """(mic, ref, rate) for each NAME_mic.* with a NAME_ref.* or NAME_lpb.*, of one length."""
    found = False
    for path in sorted(folder.glob("*_mic.*")):
        names = (path.with_stem(path.stem[:-3] + end) for end in ("ref", "lpb"))
        if ref_path := next(filter(lambda name: name.exists(), names), None):
            mic = files.read(path).track
            ref = files.read(ref_path).track.resampled(mic.rate)
            samples, found = min(mic.samples, ref.samples), True
            yield mic.read(0, samples), ref.read(0, samples), mic.rate
    if not found:
        raise SystemExit(f"{folder} holds no pair such as NAME_mic.wav and NAME_ref.wav")


def best_s(work, clock=time.process_time, runs=3):
    times = []
    for _ in range(runs):
        began = clock()
        work()
        times.append(clock() - began)
    return min(times)


def children_s():
    """The CPU time of the processes that this one has waited for."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def row(*cells):
    print(
        "| " + " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def header(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")
