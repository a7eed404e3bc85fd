"""The jobs of one study. Each writes one file, and is skipped if that is there."""

import functools
import json
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from echofold.audio.outputs import whole
from echofold.experiments.manifold.plan import PAPER, RATE, STILL, TURNING, Run, Scale
from echofold.filters.methods import new_filter
from echofold.filters.protocol import Filter, Setup
from echofold.priors.examples import Examples, load_examples
from echofold.priors.pca import fit_pcas
from echofold.priors.prior import load_prior
from echofold.scenes import listeners
from echofold.scenes.binaural import Listening, Studio
from echofold.scenes.head_files import load_head
from echofold.scenes.listener_sets import dry_speech
from echofold.scenes.listeners import FarPlace, ListenerScene
from echofold.scores.echo import erle_curve
from echofold.scores.paths import system_distance

_POINT_SAMPLES = 2048  # between points of the curves
_FAR_AZIMUTH_DEG, _FAR_MOVE_DEG = 45, 20


@dataclass(frozen=True)
class Study:
    folder: Path
    scale: Scale
    talkers: tuple[tuple[Path, ...], ...]
    head: Path | None
    seed: int

    @property
    def set_path(self) -> Path:
        return self.folder / "set.safetensors"

    def prior_path(self, model: str, dim: int) -> Path:
        return self.folder / "priors" / f"{model}-{dim}.safetensors"

    def run_path(self, run: Run) -> Path:
        return self.folder / "runs" / f"{run.name}.json"

    def listening(self, taps: int) -> Listening:
        return Listening(Studio(), load_head(self.head, RATE, self.scale.order), taps)

    def learn_pca(self, emphasis: str) -> None:
        dims = list(self.scale.pca_dims)
        priors = fit_pcas(self._examples(), RATE, dims, emphasis=emphasis, seed=self.seed)
        for dim, prior in zip(dims, priors, strict=True):
            replace(prior, delay_s=0.0).save(self.prior_path(f"pca-{emphasis}", dim))

    def learn_vae(self, decoder: tuple[str, int]) -> None:
        from echofold.training.vae import train_vae

        recipe = replace(self.scale.recipe, variant=decoder[0], dim=decoder[1], seed=self.seed)
        wide = load_prior(self.prior_path(f"pca-{recipe.emphasis}", self.scale.pca_dims[-1]))
        checkpoint = self.prior_path(*decoder).with_suffix(".checkpoint")
        prior = train_vae(self._examples(), RATE, recipe, checkpoint, lambda *_: None, wide)
        replace(prior, delay_s=0.0).save(self.prior_path(*decoder))
        checkpoint.unlink()

    def measure(self, run: Run) -> None:
        scene = _scene(self, run.experiment, run.enr_db, run.signal)
        with whole(self.run_path(run)) as draft:
            draft.write_text(json.dumps(scored(self._filter(run, scene), scene)))

    def _examples(self) -> Examples:
        return load_examples(self.set_path)[0]

    def _filter(self, run: Run, scene: ListenerScene) -> Filter:
        settings: dict[str, Any] = {"noise": scene.noise.var(0), **dict(run.settings)}
        setup = Setup(RATE, scene.echo.shape[1], scene.ref.shape[1], self.scale.taps)
        if run.model == "tdkf":
            examples, setup = self._examples(), replace(setup, taps=self.scale.tdkf_taps)
            examples = replace(examples, parts=examples.parts[..., : setup.taps])
            rows = examples.deviations().reshape(-1, setup.mics * setup.speakers * setup.taps)
            start = {"mean": examples.mean(), "covariance": rows.T @ rows, "bits": 32}
            return new_filter("tdkf", setup, settings | start)
        if run.model == "fdkf":
            prior = load_prior(self.prior_path("pca-flat", self.scale.pca_dims[-1]))
            return new_filter("fdkf", replace(setup, prior=prior), settings)
        # The first experiment is about the echo, and the second about the responses themselves.
        emphasis = self.scale.recipe.emphasis if run.experiment == TURNING else "flat"
        model = f"pca-{emphasis}" if run.model == "pca" else run.model
        settings |= {"paper": run.tracker == PAPER, "speed": 0 if run.tracker == STILL else None}
        prior = load_prior(self.prior_path(model, run.dim))
        return new_filter("manifold", replace(setup, prior=prior), settings)


def scored(adaptive: Filter, scene: ListenerScene) -> dict[str, Any]:
    """The paper's two measures in dB, as medians over the active frames and as curves."""
    ends = np.arange(_POINT_SAMPLES, len(scene.ref) + 1, _POINT_SAMPLES)
    mic, left, found, cpu_s = scene.mic, [], [], 0.0
    for end in ends:
        span, began = slice(end - _POINT_SAMPLES, end), time.process_time()
        left.append(adaptive.process(mic[span], scene.ref[span]))
        cpu_s += time.process_time() - began
        found.append(adaptive.responses())
    curve = erle_curve(scene.echo[: ends[-1]], mic[: ends[-1]] - np.concatenate(left), scene.rate)
    distances = system_distance(scene.responses(ends - 1), np.array(found))
    frames = np.searchsorted(curve.times_s, ends / scene.rate - 1e-9).clip(0, len(curve.active) - 1)
    every_frame = np.interp(curve.times_s, ends / scene.rate, distances)
    return {
        "erle_db": float(np.median(curve.erle_db[curve.active])),
        "distance_db": float(np.median(every_frame[curve.active])),
        "cpu_s_per_s": cpu_s * scene.rate / int(ends[-1]),
        "times_s": (ends / scene.rate).tolist(),
        "erle_curve_db": curve.erle_db[frames].tolist(),
        "distance_curve_db": distances.tolist(),
    }


@functools.lru_cache(maxsize=1)
def _scene(study: Study, experiment: str, enr_db: int, signal: int) -> ListenerScene:
    rng = np.random.default_rng([study.seed, signal])
    parts = study.listening(round(study.scale.taps * listeners.TEST_S / 0.125)).parts(np.zeros(3))
    paths = study.talkers[signal % len(study.talkers)]
    dry = dry_speech(paths, round(study.scale.seconds * RATE), RATE)
    places, yaw_deg = [FarPlace(-_FAR_MOVE_DEG), FarPlace(_FAR_MOVE_DEG)], (0, 0)
    if experiment == TURNING:
        places, yaw_deg = [FarPlace(rng.uniform(-1, 1) * _FAR_AZIMUTH_DEG)], (-90, 90)
    ref = listeners.far_end(dry, RATE, places)
    return listeners.listen(ref, parts, RATE, yaw_deg, enr_db, int(rng.integers(2**32)))
