"""Training the transducer on conversations that are simulated as it goes."""

import dataclasses
import math
import statistics
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from echofold.audio.geometry import Geometry
from echofold.errors import EchofoldError
from echofold.jobs.runner import cores
from echofold.jobs.work import claim
from echofold.scenes.conversation_files import read_paths
from echofold.scenes.conversations import Settings
from echofold.scenes.speech import Corpus, audio_files
from echofold.scores.words import Score, score
from echofold.speech.beams import design
from echofold.speech.transducer import model as model_file
from echofold.speech.transducer.decoder import Decoder
from echofold.speech.transducer.features import FFT
from echofold.speech.transducer.model import Model
from echofold.speech.transducer.network import Transducer
from echofold.speech.transducer.sizes import HOP, RATE
from echofold.speech.transducer.units import Units
from echofold.training import loop, processes
from echofold.training.transducer_batches import Batch, batches, simulate
from echofold.training.transducer_corpus import Speech
from echofold.training.transducer_learner import Learner
from echofold.training.transducer_recipe import AWARE_SHARE, Recipe
from echofold.training.transducer_scenes import VALIDATION, Example, Examples, cancelled

_STRETCH = 20  # steps between chances of a checkpoint
_VALIDATIONS, _MOST_STEPS_BETWEEN = 4, 2000
_ABSENT_SHARE = 0.08  # a speaker who says nothing teaches the model to do the same
_SHORTEST_TURN_S = 2.0


@dataclass(frozen=True)
class Job:
    speech: Speech
    geometry: Geometry
    recipe: Recipe
    output: Path
    work: Path  # for the checkpoint and TensorBoard's files
    start: Path | None = None  # a model to go on from
    canceller: str | None = None  # the method that AEC-aware training passes playback through
    noises: Sequence[Path] = ()
    paths: Path | None = None  # measured loudspeaker responses


def train_transducer(
    job: Job, jobs: int | None = None, show: Callable[[str, float], None] = lambda what, share: None
) -> Score | None:
    """Train, or resume. The first process writes the model and gives its validation score."""
    with processes.joined(), ExitStack() as stack:
        first, device = processes.rank() == 0, loop.best_device()
        if job.recipe.parts % processes.count():
            raise EchofoldError(
                f"{processes.count()} processes cannot share the {job.recipe.parts} parts of a "
                "step; set --parts to a multiple of their number"
            )
        jobs = jobs or max(cores() // processes.neighbours(), 1)
        torch.manual_seed(job.recipe.seed)
        model = _first_model(job)
        steps = job.recipe.steps or job.recipe.steps_for(job.speech.seconds())
        recipe = replace(job.recipe, sizes=model.network.sizes, steps=steps)
        learner = Learner(model.network, recipe).to(device)
        examples = _examples(job, model)
        if first:
            claim(job.work, _settings(job), [one.path for one in examples.talkers.utterances])
            board = stack.enter_context(SummaryWriter(str(job.work / "tensorboard")))
            unseen = replace(examples, talkers=job.speech.validation)
            seeds = [(VALIDATION, n) for n in range(recipe.validation_scenes)]
            held_out = list(simulate(unseen, seeds, jobs))
        parts = range(processes.rank(), recipe.parts, processes.count())
        stream: Iterator[list[Batch]] | None = None

        def losses(step: int, drawn: list[Batch]) -> Iterator[Tensor]:
            for part, batch in zip(parts, drawn, strict=True):
                torch.manual_seed(hash((recipe.seed, step, part)))  # for dropout
                model.network.front_end.track(part == 0)  # the same, however many processes
                yield learner(batch) / recipe.parts

        def losses_at(step: int) -> Iterator[Iterator[Tensor]]:
            nonlocal stream
            stream = stream or batches(examples, recipe, parts, step, device, jobs)
            return map(losses, range(step, step + _STRETCH), stream)

        def validate(step: int) -> tuple[Score, float]:
            result, lag_s = _validate(model, held_out)
            for speaker, errors in result.speakers.items():
                board.add_scalar(f"wer/{speaker}", errors.wer or 0, step)
            return result, lag_s

        def report(step: int, loss: float) -> None:
            if first:
                show(f"Training, loss {loss:.3f}", step / steps)
                board.add_scalar("loss", loss, step)
                if step < steps and not step % min(-(-steps // _VALIDATIONS), _MOST_STEPS_BETWEEN):
                    validate(step)

        loop.fit(
            learner.train(),
            losses_at,
            steps,
            job.work / "checkpoint.safetensors",
            report,
            optimisers=learner.optimisers(),
            schedule=lambda step: recipe.schedule(step, steps),
        )
        stream = None  # ends the workers
        if not first:
            return None
        result, model.lag_s = validate(steps)
        model.notes = {"steps": str(steps), "canceller": job.canceller or ""}
        model_file.save(job.output, model)
        return result


def _first_model(job: Job) -> Model:
    recipe = job.recipe
    if job.start is None:
        units = Units.learn(job.speech.sentences(), recipe.sizes.units)
        network = Transducer(replace(recipe.sizes, units=len(units.texts)), recipe.dropout)
        # Without the null, the wearer drowns the partner in every beam when they overlap.
        beams = design(job.geometry, directions=recipe.sizes.beams - 1, frame=FFT, null_mouth=True)
        return Model(network, units, job.geometry, beams.weights)
    start = model_file.load(job.start)
    start.check(job.geometry)
    network = Transducer(start.network.sizes, recipe.dropout)
    network.load_state_dict(start.network.state_dict())
    return replace(start, network=network)


def _examples(job: Job, model: Model) -> Examples:
    if job.canceller:  # a wrong name fails now, and the workers find its kernels compiled
        cancelled(np.zeros((RATE, job.geometry.channels)), np.zeros(RATE), job.canceller)
    settings = Settings(
        turns=math.ceil(job.recipe.scene_s / _SHORTEST_TURN_S),
        length_s=job.recipe.scene_s,
        gap_s=job.recipe.gap_s,
        absent_share=_ABSENT_SHARE,
        snr_db=job.recipe.snr_db,
        playback_share=AWARE_SHARE if job.canceller else 0,
        disguise=True,
    )
    noises = Corpus(audio_files(job.noises)) if job.noises else None
    paths = read_paths(job.paths, job.geometry) if job.paths else None
    talkers = job.speech.training
    return Examples(
        talkers, job.geometry, model.beams, model.units, settings, job.canceller, noises, paths
    )


def _settings(job: Job) -> dict[str, Any]:
    """All that a checkpoint depends on, beside the speech."""
    return {
        **dataclasses.asdict(job.recipe),
        "array": job.geometry.mics,
        "start": job.start and zlib.crc32(job.start.read_bytes()),
        "canceller": job.canceller,
        "noise and paths": [path.name for path in (*job.noises, job.paths) if path],
    }


def _validate(model: Model, examples: list[Example]) -> tuple[Score, float]:
    """The greedy search's score, and how long after a word's end it usually marks the word."""
    model.network.eval()
    scores, lags = [], list[float]()
    for example in examples:
        decoder = Decoder(replace(model, lag_s=0))
        words = decoder.feed(example.features) + decoder.finish(len(example.features) * HOP / RATE)
        scores.append(score(example.words, words))
        lags += score(example.words, [replace(w, emitted=w.end) for w in words]).latencies_s
    model.network.train()
    return Score.pooled(scores), statistics.median(lags or [0.0])
