"""Simulated conversations on disk, each with its reference transcript."""

import functools
import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from echofold.audio import files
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
    paths: tuple[Path, ...] = ()  # a measured response for each loudspeaker, a channel a microphone

    @classmethod
    def of(
        cls,
        speech: Sequence[Path],
        geometry: Geometry,
        noise: Sequence[Path],
        paths: Sequence[Path],
    ) -> "Material":
        """With absolute names, which a cluster's workers need."""
        said, noises, responses = (
            tuple(map(Path.resolve, each)) for each in (speech, noise, paths)
        )
        return cls(said, geometry, noises, responses)

    def described(self) -> dict[str, Any]:
        """What a resumed run must have in common with the first, beside the speech."""
        names = [path.name for path in self.noise + self.paths]
        return {"array": astuple(self.geometry)[:3], "noise and paths": names}


@functools.lru_cache(maxsize=1)
def loaded(material: Material) -> tuple[Talkers, Corpus | None, Signal | None]:
    """The talkers, the noises and the loudspeaker paths, as `conversation` takes them."""
    noises = Corpus(audio_files(material.noise)) if material.noise else None
    responses = [read_response(path, material.geometry) for path in material.paths]
    taps = max(map(len, responses), default=0)
    padded = [np.pad(response, ((0, taps - len(response)), (0, 0))).T for response in responses]
    return Talkers(material.speech), noises, np.stack(padded, 1) if padded else None


def read_response(path: Path, geometry: Geometry) -> Signal:
    """(taps, mics) at 16 kHz."""
    track = files.read(path).track
    if track.samples > _LONGEST_PATH_S * track.rate:
        raise EchofoldError(f"{path} is over {_LONGEST_PATH_S} s long, too long for a response")
    response = track.read(0, track.samples)
    geometry.check(str(path), response)
    if not response.any():
        raise EchofoldError(f"{path} is silent")
    return soxr.resample(response, track.rate, RATE)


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
