"""The manifold paper's training set and its test speech, as files."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from echofold.audio import files
from echofold.audio.levels import Signal
from echofold.audio.responses import MOST_BYTES
from echofold.errors import EchofoldError
from echofold.jobs import runner
from echofold.priors.examples import Examples, save_examples
from echofold.scenes.binaural import Listening
from echofold.scenes.demo import VOICES
from echofold.scenes.harmonics import turn_weights
from echofold.scenes.listeners import training_places, training_yaws
from echofold.scenes.speech import audio_files

_PLACES_A_JOB = 32


def write_training_set(
    path: Path,
    listening: Listening,
    places: int,
    azimuths: int,
    seed: int,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> None:
    """The head at random places about the room's centre, turned to evenly spaced azimuths."""
    offsets_m = training_places(places, seed)
    if (size := places * listening.parts(offsets_m[0]).nbytes) > MOST_BYTES:
        raise EchofoldError(
            f"{places} places take {size >> 30} GiB, over {MOST_BYTES >> 30} GiB; "
            "use fewer places or taps"
        )
    batches = np.array_split(offsets_m, -(-places // _PLACES_A_JOB))
    simulate = partial(_parts_at, listening)
    parts = np.concatenate(
        runner.results(simulate, batches, jobs=jobs, cluster=cluster, progress=progress)
    )
    mix = turn_weights(training_yaws(azimuths), listening.head.order)
    save_examples(path, Examples(parts, mix), listening.head.rate, offsets_m)


def talkers_in(speech: Path | None) -> list[list[Path]]:
    """The files of each talker: a subfolder or a lone file. By default, the shipped voices."""
    speech = speech or VOICES
    if speech.is_file():
        return [[speech]]
    talkers: dict[str, list[Path]] = {}
    for path in audio_files([speech]):
        talkers.setdefault(path.relative_to(speech).parts[0], []).append(path)
    return list(talkers.values())


def dry_speech(paths: Sequence[Path], samples: int, rate: int) -> Signal:
    """(samples,): the files end to end, and again if they are too short."""
    pieces: list[Signal] = []
    for path in paths:
        if (missing := samples - sum(map(len, pieces))) > 0:
            track = files.read(path).track.resampled(rate)
            pieces.append(track.read(0, min(track.samples, missing)).mean(1))
    return np.resize(np.concatenate(pieces), samples)


def _parts_at(listening: Listening, offsets_m: Signal) -> Signal:
    return np.stack([listening.parts(offset_m) for offset_m in offsets_m])
