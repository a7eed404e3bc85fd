"""Training examples: a simulated conversation, through the canceller if it has playback."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from echofold.audio.geometry import Geometry
from echofold.audio.levels import Signal
from echofold.echo.canceller import Canceller
from echofold.echo.streams import in_step
from echofold.scenes.conversations import Conversation, Settings, conversation
from echofold.scenes.corpus import Talkers
from echofold.scenes.speech import Corpus
from echofold.scores.spelling import normalised
from echofold.speech.chain import cancelling_for
from echofold.speech.transducer.features import Features
from echofold.speech.transducer.loss import Target
from echofold.speech.transducer.sizes import FIRST_END_S, FRAME_S, HISTORY, RATE, STACK
from echofold.speech.transducer.units import Units
from echofold.transcripts.words import SPEAKERS, Word

# The first number of a seed, so that no room or scene serves two of these ends.
TRAINING, DRAWING, VALIDATION, TESTING = 1, 2, 3, 4

_EARLY_S, _LATE_S = 0.12, 0.30  # around a word's end, within which its units must come out
_UNALIGNED_S = 1.0  # more on both sides, where the ends are guessed from the text
_MUTED_SHARE = 0.15  # of scenes, in which digital silence follows the talk


class Example(NamedTuple):
    features: Signal  # (frames, beams, mels), float16
    words: list[Word]
    target: Target
    spelled: list[list[int]]  # each speaker's own units


def cancelled(mic: Signal, ref: Signal, method: str, **settings: float) -> Signal:
    """Through the linear canceller from a cold start, as `Transcriber` does it."""
    canceller = Canceller(
        RATE, mic.shape[1], **cancelling_for(True, {"method": method, **settings})
    )
    return np.concatenate(list(in_step(canceller, [(mic, ref)])))


def said(scene: Conversation) -> list[Word]:
    return normalised(scene.words(), "basic")


@dataclass(frozen=True)
class Examples:
    """`examples[seed]` depends on the seed alone."""

    talkers: Talkers
    geometry: Geometry
    beams: Signal
    units: Units
    settings: Settings
    canceller: str | None
    noises: Corpus | None = None
    paths: Signal | None = None  # measured, from the loudspeakers

    def __getitem__(self, seed: Sequence[int]) -> Example:
        scene = conversation(
            self.talkers, self.geometry, seed, self.settings, noises=self.noises, paths=self.paths
        )
        mic, rng = scene.mic(), np.random.default_rng(seed)
        if self.canceller and scene.echo is not None:
            mic = cancelled(mic, scene.ref, self.canceller)
        if rng.random() < _MUTED_SHARE:
            mic[round(max((turn.end_s for turn in scene.turns), default=0) * RATE) :] = 0
        features, words = Features(self.beams).feed(mic).astype(np.float16), said(scene)

        labels = self.units.serialise(words)
        slack_s = 0 if all(turn.words for turn in scene.turns) else _UNALIGNED_S
        ends_s = np.array([word.end for _, word in labels]) - FIRST_END_S
        target = Target(
            np.array([unit for unit, _ in labels], np.int64),
            np.ceil((ends_s - _EARLY_S - slack_s) / FRAME_S).astype(np.int64),
            np.floor((ends_s + _LATE_S + slack_s) / FRAME_S).astype(np.int64),
            math.floor((len(features) - HISTORY) / STACK),
        )
        texts = (" ".join(w.text for w in words if w.speaker == speaker) for speaker in SPEAKERS)
        return Example(features, words, target, [self.units.spell(text) for text in texts])
