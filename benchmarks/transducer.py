"""Time the transducer on one core, in CPU seconds.

    python benchmarks/transducer.py [MODEL TEST_SPEECH]

With a trained model and its test speech, also streams a long conversation through `Transcriber`.
"""

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from echofold import Transcriber
from echofold.audio.geometry import PRESETS as ARRAYS
from echofold.scenes.conversations import Settings, conversation
from echofold.scenes.corpus import Talkers
from echofold.scores.words import Score, score
from echofold.speech.beams import design
from echofold.speech.transducer.engine import TransducerEngine
from echofold.speech.transducer.loss import Target
from echofold.speech.transducer.model import Model
from echofold.speech.transducer.network import Transducer
from echofold.speech.transducer.sizes import FRAME_S, RATE
from echofold.speech.transducer.units import Units
from echofold.training.transducer_batches import Batch, stacked
from echofold.training.transducer_learner import Learner
from echofold.training.transducer_recipe import PRESETS
from echofold.training.transducer_scenes import Example

BLOCK = RATE // 50
GLASSES = ARRAYS["glasses5"]
UNITS_PER_S = 5


def cpu_s(job: Callable[[], object]) -> float:
    began = time.process_time()
    job()
    return time.process_time() - began


def peak_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


class Talkative(Transducer):
    """Untrained, but made to give units at the pace of speech, so that the search does its work."""

    calls = 0

    def join(self, encoded: torch.Tensor, predicted: torch.Tensor) -> torch.Tensor:
        scores, self.calls = super().join(encoded, predicted), self.calls + 1
        speaks = self.calls % round(1 + 1 / (UNITS_PER_S * FRAME_S)) == 0
        scores[..., 4:12] += 5 * speaks
        scores[..., 0] += -5 if speaks else 9
        return scores


def streaming(preset: str, beam: int, seconds: int = 20) -> float:
    sizes, units = PRESETS[preset].sizes, Units.learn(["one two three four"] * 9, 30)
    model = Model(Talkative(sizes).eval(), units, GLASSES, design().weights)
    engine = TransducerEngine(model, GLASSES, beam)
    audio = np.random.default_rng(0).normal(0, 0.01, (seconds * RATE, 5)).astype(np.float32)
    blocks = np.split(audio, len(audio) // BLOCK)
    return cpu_s(lambda: [engine.feed(block) for block in blocks]) / seconds


def training_step(preset: str, scenes: int, bfloat16: bool) -> float:
    """With the wide windows of a corpus that has no word times."""
    recipe, rng = replace(PRESETS[preset], bfloat16=bfloat16), np.random.default_rng(0)
    learner = Learner(Transducer(recipe.sizes, recipe.dropout), recipe)
    frames, optimisers = int(recipe.scene_s / FRAME_S), learner.optimisers()
    ends = np.linspace(0, frames, round(UNITS_PER_S * recipe.scene_s)).astype(int)
    labels = rng.integers(4, recipe.sizes.units, len(ends))
    target = Target(labels, ends - 18, ends + 21, frames)
    features = torch.randn(6 * frames + 2, 5, 80)
    example = Example(features.numpy(), [], target, [labels[::2].tolist(), labels[1::2].tolist()])
    batch = Batch(stacked([features] * scenes, recipe.sizes), [example] * scenes)

    def step() -> None:
        learner(batch).backward()
        for optimiser in optimisers:
            optimiser.step()

    step()
    return cpu_s(step)


def long_stream(model: Path, speech: Path, beam: int, seconds: int = 300) -> None:
    """The whole chain, with playback at -5 dB. Delays include the canceller and the blocks."""
    settings = Settings(seconds, seconds, (-0.8, 0.5), snr_db=(25, 25), self_db=(10, 10))
    scene = conversation(Talkers([speech]), GLASSES, 0, settings)
    options = {"engine": "transducer", "model": model, "engine_options": {"beam": beam}}
    stream, words = Transcriber(RATE, GLASSES, **options), []
    blocks = [np.split(audio, len(audio) // BLOCK) for audio in (scene.mic(-5), scene.ref)]
    cost = cpu_s(
        lambda: [words.extend(stream.process(*pair)) for pair in zip(*blocks, strict=True)]
    )
    words += stream.flush()
    result: Score = score(scene.words(), words)
    ends = score(scene.words(), [replace(word, emitted=word.end) for word in words]).latencies_s
    print(
        f"{seconds} s through Transcriber, beam {beam}: {cost / seconds:.3f} s per s, WER "
        f"{result['self'].wer:.1f} and {result['other'].wer:.1f}, delay "
        f"{np.percentile(result.latencies_s, [50, 90]).round(2)} s (median, 90%), "
        f"ends off by {np.median(np.abs(ends)):.2f} s"
    )


def main() -> None:
    torch.set_num_threads(1)
    if len(sys.argv) > 1:
        for beam in (1, 4):
            long_stream(Path(sys.argv[1]), Path(sys.argv[2]), beam)
        return
    for preset in ("small", "paper"):
        for beam in (1, 4):
            print(f"streaming, {preset}, beam {beam}: {streaming(preset, beam):.3f} s per s")
    for preset, scenes in (("small", 8), ("paper", 2)):
        for bfloat16 in (True, False):
            cost = training_step(preset, scenes, bfloat16)
            print(f"a step on {scenes} scenes, {preset}, {bfloat16=}: {cost:.2f} s, {peak_mb()} MB")


if __name__ == "__main__":
    main()
