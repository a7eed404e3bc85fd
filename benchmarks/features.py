"""Every feature through the function, the stream and the command, in seconds on the clock.

    python benchmarks/features.py SPEECH [start] [cancel] [paths] [priors] [speech] [scores]

SPEECH is a LibriSpeech-style folder. A stream takes 10 ms at a time. A command's time includes its
start and its files, with the kernels already compiled.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import best_s, header, row
from speed import scene

import echofold
from echofold.audio import files, responses
from echofold.audio.geometry import PRESETS
from echofold.scenes.conversations import Settings, conversation
from echofold.scenes.corpus import Talkers
from echofold.scores import echo
from echofold.scores.words import score
from echofold.transcripts import files as transcripts

RATE, LONG_S = 16000, 2


def timed(work):
    """Short jobs are run again, so that no first import counts."""
    if work is None:
        return ""
    first = best_s(work, time.monotonic, 1)
    return float(f"{first if first > LONG_S else best_s(work, time.monotonic, 2):.3g}")


def python(words, **env):
    words = [sys.executable, *words.split()]
    return partial(subprocess.run, words, env=os.environ | env, check=True, capture_output=True)


def show(name, function=None, stream=None, command=None):
    ways = function, stream, command and python(f"-m echofold {command}")
    row(name, *(str(timed(way)) for way in ways))


def in_blocks(new, size, *tracks):
    def run():
        stream = new()
        for at in range(0, len(tracks[0]), size):
            stream.process(*(track[at : at + size] for track in tracks))

    return run


def saved(mic, ref, rate):
    files.write(Path("mic.wav"), mic, rate)
    files.write(Path("ref.wav"), ref, rate)
    return np.float32(mic), np.float32(ref)


def start(_):
    row(
        "`import echofold`; `--help`",
        timed(python("-c __import__('echofold')")),
        "",
        timed(python("-m echofold --help")),
    )
    first = "-c __import__('echofold').Canceller(16000)"
    show("the first `Canceller` of a process", stream=python(first))
    show("the same after an install, compiling", stream=python(first, NUMBA_CACHE_DIR="cold"))


def cancel(_):
    for rate, mics, speakers, seconds in (
        (16000, 1, 1, 10),
        (16000, 1, 1, 360),
        (16000, 1, 1, 3600),
        (44100, 2, 2, 60),
        (96000, 1, 1, 60),
        (16000, 16, 8, 60),
    ):
        mic, ref = saved(*scene(rate, mics, speakers, seconds))
        new = partial(echofold.Canceller, rate, mics, speakers)
        show(
            f"cancel {seconds} s, {rate / 1000:g} kHz, {mics} × {speakers}",
            partial(echofold.cancel, mic, ref, rate),
            in_blocks(new, rate // 100, mic, ref),
            "cancel mic.wav ref.wav -o out.wav",
        )
        if seconds == 360:
            show("the same in blocks of 1 ms", stream=in_blocks(new, rate // 1000, mic, ref))


def paths(_):
    for seconds in (10, 300):
        mic, ref = saved(*scene(RATE, 2, 2, seconds))
        identify = partial(echofold.identify, mic, ref, RATE)
        new = partial(echofold.Canceller, RATE, 2, 2, method="fdkf", suppress=False, taps=2000)
        stream = in_blocks(new, 160, mic, ref)
        show(f"identify {seconds} s, 2 × 2", identify, stream, "identify mic.wav ref.wav -o p.npz")
        new = partial(echofold.Crosstalk, responses.read(Path("p.npz")).responses[-1], RATE)
        ways = in_blocks(new, len(ref), ref), in_blocks(new, 160, ref)
        show(f"crosstalk {seconds} s", *ways, "crosstalk p.npz ref.wav -o out.wav --last")


def priors(_):
    for places in (16, 637):
        name = f"{places * 180:,} responses"
        show(f"simulate {name}", command=f"simulate dataset --places {places} -o set.safetensors")
        learn = partial(echofold.learn_prior, "set.safetensors")
        show(f"learn PCA from {name}", learn, None, "learn set.safetensors -o p.safetensors")
    show("learn a VAE from them", command="learn set.safetensors -o v.safetensors --kind vae")
    python("-m echofold simulate listener -o .")()
    mic, ref = (files.read(Path(f"{name}.wav")).track.read(0, 10 * RATE) for name in ("mic", "ref"))
    options = {"method": "manifold", "prior": "p.safetensors", "suppress": False}
    show(
        "manifold filter, 10 s, 200 dimensions",
        partial(echofold.cancel, mic, ref, RATE, **options),
        in_blocks(partial(echofold.Canceller, RATE, 2, 2, **options), 160, mic, ref),
        "cancel mic.wav ref.wav -o out.wav --method manifold --prior p.safetensors --linear",
    )


def speech(folder):
    for seconds in (20, 200):
        settings = Settings(seconds, seconds, snr_db=(20, 20))
        simulate = partial(conversation, Talkers([folder]), PRESETS["glasses5"], 7, settings)
        words = f"simulate conversations {folder} --count 1 --turns {seconds} --seconds {seconds}"
        row(
            f"simulate {seconds} s of conversation",
            timed(simulate),
            "",
            timed(
                lambda words=words: python(f"-m echofold {words} -o {tempfile.mkdtemp(dir='.')}")()
            ),
        )
        one = simulate()
        mic, ref = saved(one.mic(), one.ref, RATE)
        new = partial(echofold.Transcriber, RATE, "glasses5")
        show(
            f"transcribe {seconds} s, `glasses5`",
            partial(echofold.transcribe, mic, ref, RATE, "glasses5"),
            in_blocks(new, 160, mic, ref) if seconds == 20 else None,
            "transcribe mic.wav --ref ref.wav --array glasses5",
        )


def scores(_):
    for seconds in (10, 300):
        mic, ref = saved(*scene(RATE, 1, 1, seconds))
        measures = echo.utterance_erle, echo.sdr, echo.pesq, echo.stoi
        show(
            f"score {seconds} s of audio",
            lambda pair=(ref, mic), each=measures: [measure(*pair, RATE) for measure in each],
            command="score audio mic.wav mic.wav --talker ref.wav",
        )
    for minutes in (1, 60, 600):
        rng, count = np.random.default_rng(0), 170 * minutes
        speakers = np.where(np.cumsum(rng.random(count) < 0.1) % 2, "self", "other").tolist()
        said = [echofold.Word(str(rng.zipf(1.3)), s, n, n + 1) for n, s in enumerate(speakers)]
        heard = [said[n - (rng.random() < 0.1)] for n in range(count) if rng.random() > 0.05]
        for name, words in (("said.json", said), ("heard.json", heard)):
            transcripts.write(Path(name), words)
        function = partial(score, said, heard)
        show(f"score {minutes} min of words", function, None, "score words said.json heard.json")


def main():
    parts = {part.__name__: part for part in (start, cancel, paths, priors, speech, scores)}
    if len(sys.argv) < 2 or not parts.keys() >= set(sys.argv[2:]):
        raise SystemExit(__doc__)
    folder = Path(sys.argv[1]).resolve()
    header("seconds", "function", "stream", "command")
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        for name in sys.argv[2:] or parts:
            parts[name](folder)


if __name__ == "__main__":
    main()
