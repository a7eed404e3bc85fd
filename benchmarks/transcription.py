"""Word error rates by head model, the delay of live captions, and the cost of each part.

    python benchmarks/transcription.py SPEECH [heads] [live] [speed] [--scenes 24]

SPEECH is a LibriSpeech-style folder that the separator was not trained on.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from common import header, row

from echofold import Canceller, transcribe
from echofold.audio.geometry import PRESETS
from echofold.audio.tracks import Track
from echofold.echo.streams import in_step
from echofold.integrations.captions import captioning
from echofold.scenes.conversations import Settings, conversation
from echofold.scenes.corpus import Talkers
from echofold.scores.words import Score, score
from echofold.speech.beamformer import Beamformer
from echofold.speech.beams import RATE, design
from echofold.speech.chain import INTERVAL_S, Chain
from echofold.speech.listener import Listener
from echofold.speech.separator import Separator

GLASSES = PRESETS["glasses5"]
BLOCK = RATE // 50


def scene(talkers, seed, head="sphere"):
    """Rooms, talkers and levels depend on the seed alone, so heads are compared in pairs."""
    levels = {"self_db": (6, 16), "snr_db": (15, 35), "ser_db": (-5, -5)}
    return conversation(talkers, GLASSES, seed, Settings(heads=(head,), **levels))


def rates(scores):
    pooled = Score.pooled(scores)
    return pooled["self"].wer, pooled["other"].wer


def heads(talkers, count):
    header("head", "self WER", "other WER", "CPU s per audio s")
    for head in ("sphere", "ellipsoid"):
        scores, spent_s, audio_s = [], 0, 0
        for seed in range(count):
            one, began = scene(talkers, seed, head), time.process_time()
            words = transcribe(one.mic(), one.ref, RATE, GLASSES)
            spent_s, audio_s = spent_s + time.process_time() - began, audio_s + len(one.ref) / RATE
            scores.append(score(one.words(), words, normalise="english"))
        row(head, *rates(scores), spent_s / audio_s)


def live(talkers, count):
    """At the pace of a sound card, as `echofold live --transcribe` runs."""
    delays, scores, offline, spent_s, audio_s = [], [], [], 0, 0
    for seed in range(max(count // 6, 1)):
        one, words = scene(talkers, seed), []
        mic, canceller = (
            one.mic(),
            Canceller(RATE, GLASSES.channels, **Chain(GLASSES).cancelling({})),
        )
        offline.append(
            score(one.words(), transcribe(mic, one.ref, RATE, GLASSES), normalise="english")
        )
        blocks = (
            (mic[at : at + BLOCK], one.ref[at : at + BLOCK]) for at in range(0, len(mic), BLOCK)
        )
        listener, began = Listener(Chain(GLASSES), RATE, INTERVAL_S), time.process_time()
        with captioning(listener, Track.of_array(one.ref, RATE), words.extend) as take:
            start = time.monotonic()
            for index, clean in enumerate(in_step(canceller, blocks)):
                time.sleep(max(start + (index + 1) * BLOCK / RATE - time.monotonic(), 0))
                take(clean)
            ended = time.monotonic()
        late_s, length_s = time.monotonic() - ended, len(mic) / RATE
        delays += [w.emitted - w.end + late_s * (w.emitted >= length_s) for w in words]
        spent_s, audio_s = spent_s + time.process_time() - began, audio_s + length_s
        scores.append(score(one.words(), sorted(words, key=lambda w: w.start), normalise="english"))
    header("words", "median delay s", "90% s", "CPU s per audio s", "self WER", "other WER")
    row(len(delays), *np.percentile(delays, [50, 90]), spent_s / audio_s, *rates(scores))
    row("the same, not live", "", "", "", *rates(offline))


def speed(talkers, count):
    def cost(work, samples):
        work()
        began = time.process_time()
        work()
        return 1000 * (time.process_time() - began) * RATE / samples

    def separate(step):
        separator = Separator(GLASSES, step=step)
        for block in mic.reshape(-1, separator.step_samples, GLASSES.channels):
            separator.process(block)

    one, former = scene(talkers, 0), Beamformer(design(GLASSES))
    mic = np.resize(one.mic(np.inf), (1 << 19, GLASSES.channels))
    header("part", "CPU ms per audio s")
    row("simulating", cost(lambda: scene(talkers, 0).mic(), len(one.ref)))
    row("five fixed beams", cost(lambda: former.process(mic), len(mic)))
    row("separator, recordings", cost(lambda: separate(256), len(mic)))
    row("separator, live", cost(lambda: separate(16), len(mic)))


def main():
    parts = {part.__name__: part for part in (heads, live, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--scenes", type=int, default=24)
    given = parser.parse_args()
    talkers = Talkers([given.speech])
    for name in given.parts:
        parts[name](talkers, given.scenes)


if __name__ == "__main__":
    main()
