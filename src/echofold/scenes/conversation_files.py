"""Simulated conversations on disk, each with its reference transcript."""

import functools
import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from echofold.audio import files, responses
from echofold.audio.geometry import Geometry
from echofold.audio.levels import Signal
from echofold.audio.outputs import whole
from echofold.errors import EchofoldError
from echofold.scenes.conversations import Settings, conversation
from echofold.scenes.corpus import Talkers
from echofold.scenes.heads import RATE
from echofold.scenes.speech import Corpus, audio_files
from echofold.transcripts import files as transcripts

_LONGEST_PATH_S = 2


@dataclass(frozen=True)
class Material:
    """What conversations are made of, as names, so that it is cheap to send to a worker."""

    speech: tuple[Path, ...]
    geometry: Geometry
    noise: tuple[Path, ...] = ()
    paths: Path | None = None  # measured loudspeaker responses, as `echofold identify` writes them

    @classmethod
    def of(
        cls, speech: Sequence[Path], geometry: Geometry, noise: Sequence[Path], paths: Path | None
    ) -> "Material":
        """With absolute names, which a cluster's workers need."""
        said, noises = (tuple(map(Path.resolve, each)) for each in (speech, noise))
        return cls(said, geometry, noises, paths and paths.resolve())

    def described(self) -> dict[str, Any]:
        """What a resumed run must have in common with the first, beside the speech."""
        names = [path.name for path in (*self.noise, self.paths) if path]
        return {"array": astuple(self.geometry)[:3], "noise and paths": names}


@functools.lru_cache(maxsize=1)
def loaded(material: Material) -> tuple[Talkers, Corpus | None, Signal | None]:
    """The talkers, the noises and the loudspeaker paths, as `conversation` takes them."""
    noises = Corpus(audio_files(material.noise)) if material.noise else None
    paths = read_paths(material.paths, material.geometry) if material.paths else None
    return Talkers(material.speech), noises, paths


def read_paths(path: Path, geometry: Geometry) -> Signal:
    """The last responses in a file, as (mics, sources, taps) at 16 kHz."""
    found = responses.read(path)
    mics, sources, taps = found.responses[-1].shape
    if mics != geometry.channels:
        raise EchofoldError(
            f"{path} has responses at {mics} microphones, but {geometry.name} has "
            f"{geometry.channels}"
        )
    if taps > _LONGEST_PATH_S * found.rate:
        raise EchofoldError(f"{path} is over {_LONGEST_PATH_S} s long, too long for a response")
    if not found.responses[-1].any():
        raise EchofoldError(f"{path} is silent")
    columns = np.ascontiguousarray(found.responses[-1].reshape(-1, taps).T)
    return soxr.resample(columns, found.rate, RATE).T.reshape(mics, sources, -1)


@dataclass(frozen=True)
class Batch:
    material: Material
    settings: Settings
    seed: int
    folder: Path
    stems: bool = False

    def reference(self, index: int) -> Path:
        """Written last, so a conversation that has one is whole."""
        return self.folder / "references" / f"{index:05}.json"

    def write(self, index: int) -> None:
        talkers, noises, paths = loaded(self.material)
        geometry, seed = self.material.geometry, [self.seed, index]
        scene = conversation(talkers, geometry, seed, self.settings, noises=noises, paths=paths)
        words, mic, name = scene.words(), scene.mic(), f"{index:05}"
        headroom = min(0.99 / np.abs(mic).max(), 1)
        sounds = {f"{name}_mic": mic * headroom, f"{name}_ref": scene.ref}
        if self.stems:
            sounds[f"stems/{name}_clean"] = scene.clean() * headroom
            sounds |= {f"stems/{name}_{part}": x * headroom for part, x in scene.parts.items()}
        for stem, audio in sounds.items():
            path = self.folder / f"{stem}.wav"
            path.parent.mkdir(exist_ok=True)
            with files.writer(path, RATE, audio.shape[1], len(audio), "PCM_24") as write:
                write(audio)

        room = scene.acoustics
        facts = {
            "ser_db": None if scene.echo is None else scene.ser_db,
            "rt60_s": room.rt60_s,
            "head": room.head,
            "partner_degrees": room.partner_degrees,
            "bystander_degrees": room.bystander_degrees if "bystander" in scene.parts else [],
            "turns": [
                {"speaker": t.speaker, "start": t.start_s, "source": str(t.utterance.path)}
                for t in scene.turns
            ],
        }
        for inner in ("scenes", "references"):
            (self.folder / inner).mkdir(exist_ok=True)
        with whole(self.folder / "scenes" / f"{name}.json") as draft:
            draft.write_text(json.dumps(facts, indent=1))
        transcripts.write(self.reference(index), words)
