"""Splits a stream of echo-cancelled microphones into the wearer and the partner."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from echofold.audio.geometry import Geometry
from echofold.audio.levels import Signal
from echofold.compiled.threads import OneThread
from echofold.speech import weights
from echofold.speech.features import Features
from echofold.speech.frames import BINS, HOP, WIDTHS, analyse, synthesise
from echofold.speech.network import State
from echofold.speech.refiner import Refiner


class Separated(NamedTuple):
    """Self, then other."""

    audio: Signal  # (frames × HOP, 2)
    speech: Signal  # (frames, 2), the probability that each is speaking


class Separator:
    """Meant for `step` frames at a time. A longer step costs less, and sees further ahead."""

    latency = HOP

    def __init__(self, geometry: Geometry, path: Path | None = None, *, step: int = 16) -> None:
        self._network, basis, self._channels = weights.load(path, geometry)
        self.step_samples = step * HOP
        self._features, self._refiner = Features(basis), Refiner(geometry.front)
        self._before = np.zeros((HOP, geometry.channels), np.float32)
        self._last = np.zeros((1, BINS, 2), np.complex64)
        self._state: State = {}
        self._one_thread = OneThread()

    def process(self, block: Signal) -> Separated:
        """Whole frames of (samples, mics), to as many samples, `latency` late."""
        joined = np.concatenate([self._before, block])
        self._before = joined[-HOP:]
        spectra = analyse(joined)
        with self._one_thread(), torch.inference_mode():
            features = torch.from_numpy(self._features(spectra[..., self._channels]))
            classes, logits = self._network(features[:, None], self._state)
            shares = classes[:, 0].softmax(-1).repeat_interleave(torch.from_numpy(WIDTHS), 1)
            speech = logits[:, 0].sigmoid()
            talkers = self._refiner(torch.from_numpy(spectra), shares, speech).numpy()
        frames = np.concatenate([self._last, talkers])
        self._last = frames[-1:]
        return Separated(synthesise(frames), speech.numpy())
