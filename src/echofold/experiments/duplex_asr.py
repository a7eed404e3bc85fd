"""The duplex paper's study: a corpus, four models, the trials and the tables.

Each stage leaves files and skips those that it finds, so a second run goes on from the first.
"""

import dataclasses
import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from echofold.audio.geometry import Geometry
from echofold.audio.outputs import whole
from echofold.errors import EchofoldError
from echofold.experiments import duplex_tables
from echofold.experiments.duplex_trials import CANCELLERS, UNAWARE, Trials, aware
from echofold.jobs import runner
from echofold.jobs.work import claim
from echofold.scenes import piper
from echofold.scenes.corpus import Talkers
from echofold.training.transducer import Job, train_transducer
from echofold.training.transducer_corpus import Speech, transcribed
from echofold.training.transducer_recipe import PRESETS, Recipe

Show = Callable[[str, float], None]
_REPORTED = ("about", "scenes", "sound_scenes", "scene_s")


@dataclass(frozen=True)
class Scale:
    name: str
    about: str
    recipe: Recipe
    scenes: int
    sound_scenes: int  # of them, that Table 3 takes
    scene_s: float
    gap_s: tuple[float, float]  # between turns, for overlap in about a fifth of the speech
    sentences: dict[str, tuple[int, int]]  # to train and to test, for each speaker of a Piper voice


SCALES = {
    scale.name: scale
    for scale in (
        Scale(
            "smoke",
            "This run only shows that every stage works: its model has barely begun to learn.",
            PRESETS["tiny"],
            scenes=2,
            sound_scenes=1,
            scene_s=6,
            gap_s=(-0.8, 0.5),
            sentences={"john": (8, 1), "ljspeech": (8, 1)},
        ),
        Scale(
            "laptop",
            "A small model learned about 200 words from three synthetic voices, and is tested on "
            "new sentences and rooms with the same words and voices.",
            PRESETS["small"],
            scenes=96,
            sound_scenes=8,
            scene_s=16,
            gap_s=(-0.8, 0.5),
            sentences={"john": (300, 20), "ljspeech": (300, 20), "cori": (30, 6)},
        ),
        Scale(
            "paper",
            "The paper's model and schedule, on a corpus of your own.",
            PRESETS["paper"],
            scenes=500,
            sound_scenes=100,
            scene_s=60,
            gap_s=(-2.0, 0.5),
            sentences={},
        ),
    )
}


@dataclass(frozen=True)
class Study:
    scale: Scale
    folder: Path
    geometry: Geometry
    speech: Sequence[Path] = ()  # with `test_speech`, in place of the synthetic corpus
    test_speech: Sequence[Path] = ()
    noises: Sequence[Path] = ()
    jobs: int | None = None
    cluster: str | None = None

    def run(self, show: Show = lambda what, share: None) -> dict[str, Any]:
        self._claim()
        speech, test_speech = self.corpus(show)
        talkers = Talkers(transcribed(test_speech))
        trials = Trials(self.folder, talkers, self.geometry, self.scale.scene_s, self.scale.gap_s)
        self.train(speech, trials, show)
        counts = {"words": self.scale.scenes, "sound": self.scale.sound_scenes}
        wanted = [(kind, number) for kind, count in counts.items() for number in range(count)]
        missing = [trial for trial in wanted if not trials.path(*trial).exists()]
        self.each(trials.run, missing, functools.partial(show, "Testing"))

        paths = ([trials.path(kind, n) for n in range(count)] for kind, count in counts.items())
        results = {"format": "echofold-duplex-asr", "version": 1, "scale": self.scale.name}
        results |= {key: getattr(self.scale, key) for key in _REPORTED}
        if self.speech:
            results["about"] = f"The {self.scale.name} recipe, on a corpus of your own."
        results |= duplex_tables.gather(*paths)
        with whole(self.folder / "results.json") as draft:
            draft.write_text(json.dumps(results, indent=1))
        duplex_tables.page(results).save(self.folder / "report.html")
        return results

    def corpus(self, show: Show) -> tuple[Sequence[Path], Sequence[Path]]:
        """Speech to train on, and to test on."""
        if self.speech:
            return self.speech, self.test_speech
        roots = [self.folder / "corpus" / part for part in ("train", "test")]
        speakers = [
            piper.Speaker(root, voice, pitch, count, test=root is roots[1])
            for voice, counts in self.scale.sentences.items()
            for root, count in zip(roots, counts, strict=True)
            for pitch in piper.PITCHES
        ]
        missing = [speaker for speaker in speakers if not speaker.transcript.exists()]
        self.each(piper.synthesise, missing, functools.partial(show, "Synthesising speech"))
        return roots[:1], roots[1:]

    def train(self, sources: Sequence[Path], trials: Trials, show: Show) -> None:
        speech, recipe = functools.cache(lambda: Speech.read(sources)), self.scale.recipe
        for canceller in (None, *CANCELLERS):
            output = trials.model(aware(canceller) if canceller else UNAWARE)
            if output.exists():
                continue
            work = output.with_suffix(".work")
            job = Job(speech(), self.geometry, recipe, output, work, noises=self.noises)
            if canceller:
                start = trials.model(UNAWARE)
                job = replace(job, recipe=recipe.tuning(), start=start, canceller=canceller)
            named = functools.partial(_named, show, output.stem)
            train_transducer(job, self.jobs, named)

    def each(
        self, function: Callable[[Any], None], items: list[Any], progress: Callable[[float], None]
    ) -> None:
        runner.results(function, items, jobs=self.jobs, cluster=self.cluster, progress=progress)

    def _claim(self) -> None:
        """Make the folder, and refuse one that holds the results of other settings."""
        if bool(self.speech) != bool(self.test_speech) or not (self.speech or self.scale.sentences):
            raise EchofoldError(
                "give both --speech and --test-speech: folders laid out as LibriSpeech is, or "
                "Lhotse manifests"
            )
        for source in (*self.speech, *self.test_speech, *self.noises):
            if not source.exists():
                raise EchofoldError(f"{source} does not exist")
        scale = dataclasses.asdict(self.scale)
        del scale["about"], scale["recipe"]["bfloat16"]
        sources = [[path.name for path in paths] for paths in (self.speech, self.test_speech)]
        settings = {"scale": scale, "array": self.geometry.mics, "corpus": sources}
        claim(self.folder / "trials", settings | {"noise": [path.name for path in self.noises]}, ())
        (self.folder / "models").mkdir(exist_ok=True)


def _named(show: Show, model: str, what: str, share: float) -> None:
    show(f"{model}: {what}", share)
