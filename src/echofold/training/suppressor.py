"""Trains the suppressor from folders of speech."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from echofold.echo.suppressor import weights
from echofold.jobs import runner
from echofold.jobs.work import claim
from echofold.scenes.speech import Corpus, audio_files
from echofold.training import loop
from echofold.training.suppressor_data import CALL_S, CALLS_PER_SHARD, FRAME, FRAMES, shards
from echofold.training.suppressor_model import SuppressorModel

_BATCH_CALLS = 32
_BATCH_FRAMES = 250
_MOST_THREADS = 8  # the network is too small for more

Progress = Callable[[str, float], None]  # what is being done, and the share of it that is finished


@dataclass(frozen=True)
class Recipe:
    hours: float  # of simulated calls
    steps: int
    seed: int
    bfloat16: bool  # about twice as fast where the processor has it, and far slower elsewhere


def train_suppressor(
    folders: Sequence[Path],
    output: Path,
    work: Path,
    recipe: Recipe,
    jobs: int | None,
    progress: Progress,
    cluster: str | None = None,
) -> None:
    """Write weights to `output`. A rerun resumes from the examples and checkpoint in `work`."""
    paths = audio_files(folders)
    claim(work, {"seed": recipe.seed}, paths)
    count = math.ceil(recipe.hours * 3600 / CALL_S / CALLS_PER_SHARD)
    spread = {"jobs": jobs, "cluster": cluster, "progress": partial(progress, "simulating")}
    data = shards(Corpus(paths), recipe.seed, count, work, **spread)

    torch.manual_seed(recipe.seed)
    torch.set_num_threads(jobs or min(runner.cores(), _MOST_THREADS))
    device = loop.best_device()
    model = SuppressorModel().to(device)

    def losses_at(step: int) -> Iterator[torch.Tensor]:
        """Whole calls in stretches, with the network's memory carried on as in a stream."""
        rng, state = np.random.default_rng([recipe.seed, step]), None
        calls = [
            data[rng.integers(count)][rng.integers(CALLS_PER_SHARD)] for _ in range(_BATCH_CALLS)
        ]
        for start in range(0, FRAMES, _BATCH_FRAMES):
            frames = np.stack(
                [call[start : start + _BATCH_FRAMES].view(np.uint8) for call in calls]
            ).view(FRAME)
            batch = {
                name: torch.from_numpy(frames[name]).to(device).float()
                for name in FRAME.names or ()
            }
            with torch.autocast(device.type, torch.bfloat16, recipe.bfloat16):
                loss, state = model.loss(batch, state)
            yield loss

    def report(step: int, loss: float) -> None:
        progress(f"training, loss {loss:.2f}", step / recipe.steps)

    checkpoint = work / f"checkpoint-{recipe.hours:g}h-{recipe.steps}steps.safetensors"
    loop.fit(model, losses_at, recipe.steps, checkpoint, report)
    weights.save(output, model.export(), {"recipe": json.dumps(asdict(recipe))})
