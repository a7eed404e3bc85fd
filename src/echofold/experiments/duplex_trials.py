"""The duplex paper's conditions, each run on one test conversation at a time."""

import dataclasses
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from echofold import defaults
from echofold.audio.geometry import Geometry
from echofold.audio.levels import Signal
from echofold.audio.outputs import whole
from echofold.scenes.conversations import Conversation, Settings, conversation
from echofold.scenes.corpus import Talkers
from echofold.scenes.heads import RATE
from echofold.scores import echo
from echofold.scores.words import score
from echofold.speech.transducer import model as model_file
from echofold.speech.transducer.engine import TransducerEngine
from echofold.training.transducer_scenes import TESTING, cancelled, said

CANCELLERS = ("dual-path", "stft-rls", defaults.METHOD)
UNAWARE = "unaware"
SERS_DB, QUALITY_SERS_DB = (-5, 0, 5), (-5, 5)
# Table 2's time constant in seconds, frame size and filter length.
RLS_SETTINGS = (
    *((3, frame, frames) for frame, frames in ((512, 4), (1024, 4), (2048, 8), (3072, 8))),
    *((4, frame, frames) for frame, frames in ((1024, 4), (1024, 8), (2048, 8), (3072, 8))),
)
TEST_SNR_DB = (15.0, 35.0)  # the paper tests on recorded talk, without its training's added noise
_VARIANTS: dict[str, dict[str, Any]] = {
    "": {},
    "no bystanders, as in the paper's test": {"bystander_share": 0},
    "no bystanders and no overlap": {"bystander_share": 0, "gap_s": (0.0, 0.5)},
    "noise at -5 to 30 dB": {"snr_db": Settings.snr_db},
    "overlaps of up to 2 s": {"gap_s": (-2.0, 0.0)},
    "a head that training never saw": {"heads": ("ellipsoid",)},
}


class Condition(NamedTuple):
    model: str = UNAWARE
    canceller: str | None = None
    ser_db: int | None = None  # None: no playback
    rls: tuple[int, int, int] | None = None
    variant: str = ""
    beam: int = 1


def aware(canceller: str) -> str:
    return f"aware-{canceller}"


SYSTEMS = (
    *((UNAWARE, canceller) for canceller in (None, *CANCELLERS)),
    *((aware(canceller), canceller) for canceller in CANCELLERS),
)
RLS_CONDITIONS = [Condition(UNAWARE, "stft-rls", SERS_DB[0], rls) for rls in RLS_SETTINGS]
CLEAN_CONDITIONS = [*(Condition(variant=variant) for variant in _VARIANTS), Condition(beam=4)]
CONDITIONS = [
    *(Condition(model, canceller, ser) for model, canceller in SYSTEMS for ser in SERS_DB),
    *(Condition(aware(canceller)) for canceller in CANCELLERS),
    *RLS_CONDITIONS,
    *CLEAN_CONDITIONS,
]


@dataclasses.dataclass(frozen=True)
class Trials:
    folder: Path
    talkers: Talkers
    geometry: Geometry
    scene_s: float
    gap_s: tuple[float, float]

    def model(self, name: str) -> Path:
        return self.folder / "models" / f"{name}.safetensors"

    def path(self, kind: str, scene: int) -> Path:
        return self.folder / "trials" / f"{kind}-{scene:05d}.json"

    def run(self, trial: tuple[str, int]) -> None:
        """One scene's `words` or `sound`, written to its file."""
        result = (self._words if trial[0] == "words" else self._sound)(trial[1])
        with whole(self.path(*trial)) as draft:
            draft.write_text(json.dumps(result))

    def _scene(self, number: int, variant: str = "") -> Conversation:
        settings = Settings(round(self.scene_s), self.scene_s, self.gap_s, snr_db=TEST_SNR_DB)
        settings = dataclasses.replace(settings, **_VARIANTS[variant])
        return conversation(self.talkers, self.geometry, (TESTING, number), settings)

    def _words(self, number: int) -> list[dict[str, Any]]:
        """A score for each of `CONDITIONS`."""
        scenes = {variant: self._scene(number, variant) for variant in _VARIANTS}
        load = functools.cache(model_file.load)
        heard: Callable[..., Signal] = functools.cache(lambda v, *how: _heard(scenes[v], *how))
        scores = []
        for model, canceller, ser_db, rls, variant, beam in CONDITIONS:
            engine = TransducerEngine(load(self.model(model)), self.geometry, beam)
            words = engine.feed(heard(variant, canceller, ser_db, rls)) + engine.finish()
            scores.append(dataclasses.asdict(score(said(scenes[variant]), words)))
        return scores

    def _sound(self, number: int) -> list[dict[str, Any]]:
        """Each canceller's output on each channel, against the same scene with no playback."""
        scene, rows = self._scene(number), []
        near = _heard(scene, None, None)
        for ser_db in QUALITY_SERS_DB:
            for canceller in CANCELLERS:
                mic, out = scene.mic(ser_db), _heard(scene, canceller, ser_db)
                measures = {
                    "erle_db": echo.utterance_erle(mic, out, RATE),
                    "pesq": echo.pesq(near, out, RATE),
                    "stoi": echo.stoi(near, out, RATE),
                }
                rows += [
                    {"ser_db": ser_db, "channel": channel + 1, "canceller": canceller}
                    | {name: float(values[channel]) for name, values in measures.items()}
                    for channel in range(mic.shape[1])
                ]
        return rows


def _heard(
    scene: Conversation,
    canceller: str | None,
    ser_db: float | None,
    rls: tuple[int, int, int] | None = None,
) -> Signal:
    mic = scene.mic(float("inf") if ser_db is None else ser_db)
    settings = dict(zip(("time_constant_s", "frame", "frames"), rls or (), strict=False))
    return cancelled(mic, scene.ref, canceller, **settings) if canceller else mic
