"""How often `Canceller.speaking` fires on echo alone, and how soon on an interruption at -5 dB SER.

python benchmarks/barge_in.py SPEECH [--pairs FOLDER]

SPEECH is a folder of talkers that training never saw. FOLDER holds real pairs with no local talker.
"""

import argparse
from pathlib import Path

import numpy as np
from common import header, pairs, row

from echofold import Canceller
from echofold.audio.levels import gain, rms
from echofold.scenes.calls import random_call
from echofold.scenes.rooms import Room, hear
from echofold.scenes.speech import Corpus, audio_files

RATE, CALLS, CALL_S = 16000, 120, 30
WITHIN_S = 0.25
SPANS_S = (1.5, WITHIN_S)  # over the longer one, a soft first syllable may lie far under -5 dB


def speaking(mic, ref, rate):
    """One answer for each 10 ms."""
    canceller, size, answers = Canceller(rate, mic.shape[1], ref.shape[1]), rate // 100, []
    for at in range(0, len(mic) - size + 1, size):
        canceller.process(mic[at : at + size], ref[at : at + size])
        answers.append(canceller.speaking)
    return np.array(answers)


def simulated(voice):
    """The devices of training, with all their faults, over steady noise 30 dB under the echo."""
    for seed in range(CALLS):
        rng = np.random.default_rng([1000, seed])
        call = random_call(rng, voice, CALL_S, RATE, local_sounds=False)
        yield call.mic[:, None], call.ref[:, None], RATE


def interruption(rng, voice, rate):
    """1.5 s of speech that starts with a word: the first loud 10 ms after a pause."""
    size = rate // 100
    while True:
        speech = voice(rng, 6 * rate, rate)
        levels = np.sqrt(np.mean(speech[: 600 * size].reshape(-1, size) ** 2, axis=1)) / rms(speech)
        for at in range(10, 450):
            if levels[at] > gain(-10) > levels[at - 10 : at].max():
                words = speech[at * size :][: round(1.5 * rate)]
                return hear(words, Room(0.3, 6, int(rng.integers(2**31))).response(rate))


def is_caught(mic, ref, rate, words, at, span_s):
    """With `words` from block `at` on, 5 dB under the echo over their first `span_s`."""
    start, span, within = at * (rate // 100), round(span_s * rate), round(WITHIN_S * rate)
    mixed = mic[: start + within].copy()
    mixed[start:] += words[:within] * rms(mic[start : start + span]) / rms(words[:span]) * gain(-5)
    return speaking(mixed, ref, rate)[at:].any()


def measure(name, clips, voice, trials):
    rng, alarms, minutes, caught = np.random.default_rng(0), 0, 0.0, []
    for mic, ref, rate in clips:
        alone, size = speaking(mic, ref, rate), rate // 100
        alarms += np.sum(np.diff(alone.astype(int), prepend=0) > 0)
        minutes += len(mic) / rate / 60
        # Interruptions come after the first 3 s, while something plays.
        playing = [
            at
            for at in range(300, len(alone) - 160, 10)
            if rms(ref[at * size : (at + 50) * size]) > rms(ref) / 2
        ]
        for at in rng.choice(playing, trials) if playing else []:
            words = interruption(rng, voice, rate)
            caught.append(
                [
                    is_caught(mic, ref, rate, words, at, span_s) and not alone[at]
                    for span_s in SPANS_S
                ]
            )
    shares = (f"{share:.1%}" for share in np.mean(caught, axis=0))
    row(name, f"{minutes:.1f}", f"{10 * alarms / minutes:.1f}", len(caught), *shares)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--pairs", type=Path)
    arguments = parser.parse_args()
    voice = Corpus(audio_files([arguments.speech]))
    header(
        "echo",
        "minutes",
        "false alarms in 10 min",
        "interruptions",
        *(f"caught, SER over {span_s} s" for span_s in SPANS_S),
    )
    measure("simulated", simulated(voice), voice, 3)
    if arguments.pairs:
        measure("real", pairs(arguments.pairs), voice, 15)


if __name__ == "__main__":
    main()
