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
from echofold.speech.features import basis_of, feature_count
from echofold.speech.network import CLASSES, Network, State
from echofold.training import loop
from echofold.training.separator_data import FRAMES, Source, shards
from echofold.training.suppressor import Progress

_STRETCH = 64  # frames in a step; the network's memory is carried across steps
_IN_A_ROW = 2  # conversations heard without a reset, as in a long stream
_ROUND = _IN_A_ROW * FRAMES // _STRETCH  # steps, after which one more shard arrives
_FIRST_SHARDS, _KEPT_SHARDS = 16, 96
_REUSE = 8  # times that a conversation is heard
_GATE_WEIGHT = 0.15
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
    basis = basis_of(beams or design(geometry))
    source = Source(material, basis, recipe.seed, math.ceil(_IN_A_ROW * recipe.batch / _REUSE))
    spoken = sorted({utterance.path for utterance in talkers.utterances})
    claim(work, {**asdict(recipe), **material.described()}, spoken)
    torch.manual_seed(recipe.seed)
    network = Network(feature_count(basis)).to(loop.best_device())
    notes = {"recipe": json.dumps(asdict(recipe))}

    stage = _Stage(network, recipe, work, progress, jobs, cluster)
    stage.run("unaware", source, recipe.steps, 1.0)
    weights.save(work / "unaware.safetensors", network, basis, geometry, notes)
    for method in recipe.methods if recipe.aware_steps else ():
        Canceller(RATE, geometry.channels, method=method, suppress=False)  # compile once
    aware = replace(source, echo_share=recipe.echo_share, methods=recipe.methods)
    stage.run("aware", aware, recipe.aware_steps, _FINE_TUNING_RATE)
    weights.save(output, network, basis, geometry, notes)


@dataclass
class _Stage:
    network: Network
    recipe: Recipe
    work: Path
    progress: Progress
    jobs: int | None
    cluster: str | None

    def run(self, name: str, source: Source, steps: int, rate: float) -> None:
        device, pool = self.network.inlet.device, deque[torch.Tensor](maxlen=_KEPT_SHARDS)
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
            examples = torch.stack([pool[shard][index] for shard, index in picks], 1)
            for stretch in examples.split(_STRETCH):
                with torch.autocast(stretch.device.type, torch.bfloat16, self.recipe.bfloat16):
                    features, shares, speaking = stretch.float().tensor_split(
                        [-CLASSES - 2, -2], -1
                    )
                    classes, speech = self.network(features, state)
                entropy = -(shares * classes.log_softmax(-1)).sum() / shares.sum()
                gate = functional.binary_cross_entropy_with_logits(speech, speaking[:, :, 0])
                yield _LOSS_SCALE * (entropy + _GATE_WEIGHT * gate)
