"""Trains the separator: first with no playback, then AEC-aware (Lin et al., section 2.2)."""

import contextlib
import json
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from echofold.echo.canceller import Canceller
from echofold.errors import EchofoldError
from echofold.jobs.work import claim
from echofold.scenes.conversation_files import Material, loaded
from echofold.speech import weights
from echofold.speech.beams import RATE, Beams, design
from echofold.speech.network import HOP, Network, State, analyse
from echofold.training import loop, separator_loss
from echofold.training.separator_data import SAMPLES, Source, shards
from echofold.training.suppressor import Progress

_STRETCH = 128  # frames in a step; the network's memory is carried across steps
_IN_A_ROW = 2  # conversations heard without a reset, as in a long stream
_ROUND = _IN_A_ROW * SAMPLES // HOP // _STRETCH  # steps, after which one more shard arrives
_FIRST_SHARDS, _KEPT_SHARDS = 8, 48
_REUSE = 6  # times that a conversation is heard; 15 cores then keep up with a large GPU
_FINE_TUNING_RATE = 0.35
_LOSS_SCALE = 256.0  # cuDNN may run the LSTMs in float16, where small gradients vanish


@dataclass(frozen=True)
class Recipe:
    steps: int  # with no playback
    aware_steps: int  # after those
    batch: int
    echo_share: float  # of the conversations in the aware steps
    methods: tuple[str, ...]
    seed: int
    bfloat16: bool


def train_separator(
    material: Material,
    output: Path,
    work: Path,
    recipe: Recipe,
    progress: Progress,
    *,
    beams: Beams | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
) -> None:
    """Write weights to `output`, and the AEC-unaware ones into `work`. A rerun resumes."""
    if not recipe.methods:
        raise EchofoldError("training needs at least one method of cancelling")
    talkers, geometry = loaded(material)[0], material.geometry
    source = Source(material, recipe.seed, math.ceil(_IN_A_ROW * recipe.batch / _REUSE))
    spoken = sorted({utterance.path for utterance in talkers.utterances})
    claim(work, {**asdict(recipe), **material.described()}, spoken)
    torch.manual_seed(recipe.seed)
    network = Network.for_beams(beams or design(geometry)).to(loop.best_device())
    notes = {"recipe": json.dumps(asdict(recipe))}

    stage = _Stage(network, recipe, work, progress, jobs, cluster)
    stage.run("unaware", source, recipe.steps, 1.0)
    weights.save(work / "unaware.safetensors", network, geometry, notes)
    for method in recipe.methods if recipe.aware_steps else ():
        Canceller(RATE, geometry.channels, method=method, suppress=False)  # compile once
    aware = replace(source, echo_share=recipe.echo_share, methods=recipe.methods)
    stage.run("aware", aware, recipe.aware_steps, _FINE_TUNING_RATE)
    weights.save(output, network, geometry, notes)


@dataclass
class _Stage:
    network: Network
    recipe: Recipe
    work: Path
    progress: Progress
    jobs: int | None
    cluster: str | None

    def run(self, name: str, source: Source, steps: int, rate: float) -> None:
        device, pool = self.network.basis.device, deque[torch.Tensor](maxlen=_KEPT_SHARDS)
        supply, loaded = None, 0

        def losses_at(step: int) -> Iterator[torch.Tensor]:
            nonlocal supply, loaded
            wanted = _FIRST_SHARDS + step // _ROUND
            if supply is None:
                loaded, last = max(wanted - _KEPT_SHARDS, 0), math.ceil(steps / _ROUND)
                numbers = range(loaded, _FIRST_SHARDS + last - 1)
                supply = shards(source, numbers, self.work, self.jobs, self.cluster)
                stack.callback(supply.close)
            for _ in range(loaded, wanted):
                pool.append(torch.from_numpy(next(supply)).to(device))
            loaded = wanted
            return self._round(pool, np.random.default_rng([self.recipe.seed, step]))

        def report(step: int, loss: float) -> None:
            self.progress(f"{name}, loss {loss / _LOSS_SCALE:.3f}", step / steps)

        def schedule(step: int) -> float:
            return rate * min((step + 1) / (0.02 * steps), 1, 1.5 * (1 - step / steps))

        with contextlib.ExitStack() as stack:
            checkpoint = self.work / f"checkpoint-{name}.safetensors"
            loop.fit(self.network, losses_at, steps, checkpoint, report, schedule=schedule)

    def _round(self, pool: deque[torch.Tensor], rng: np.random.Generator) -> Iterator[torch.Tensor]:
        state: State = {}
        for _ in range(_IN_A_ROW):
            picks = rng.integers([len(pool), len(pool[0])], size=(self.recipe.batch, 2)).tolist()
            audio = torch.stack([pool[shard][index] for shard, index in picks]).float()
            shift = int(rng.integers(HOP))
            mixture, clean = analyse(functional.pad(audio, (shift, HOP - shift))).split(
                [self.network.mics, 2], -1
            )
            targets = separator_loss.targets_of(clean, mixture)
            for start in range(0, len(mixture), _STRETCH):
                frames = slice(start, start + _STRETCH)
                with torch.autocast(audio.device.type, torch.bfloat16, self.recipe.bfloat16):
                    talkers, logits = self.network(mixture[frames], state)
                yield _LOSS_SCALE * separator_loss.loss(talkers, logits, targets, frames)
