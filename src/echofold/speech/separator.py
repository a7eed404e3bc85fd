"""Splits a stream of echo-cancelled microphones into the wearer and the partner."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from echofold.audio.geometry import Geometry
from echofold.audio.levels import Signal
from echofold.speech import weights
from echofold.speech.network import BINS, HOP, State, analyse, synthesise
from echofold.speech.refiner import Refiner

_CACHED_FRAMES = 64  # the network's working set for this many stays near the processor


class Separated(NamedTuple):
    """Self, then other, lined up with the input."""

    audio: Signal  # (frames × HOP, 2)
    speech: Signal  # (frames, 2), the probability that each is speaking


class Separator:
    """Takes `step` frames at a time. A longer step costs less, and sees further ahead."""

    def __init__(self, geometry: Geometry, path: Path | None = None, *, step: int = 16) -> None:
        self._network, self._channels = weights.load(path, geometry)
        self.step_samples = step * HOP
        self.latency = HOP
        self._before = np.zeros((HOP, geometry.channels), np.float32)
        self._last = torch.zeros(1, BINS, 2, dtype=torch.complex64)
        self._state: State = {}
        self._refiner = Refiner()

    def process(self, block: Signal) -> Separated:
        """Whole frames of (samples, mics), to as many samples, `latency` late."""
        joined = np.concatenate([self._before, block])
        self._before = joined[-HOP:]
        with torch.inference_mode():
            spectra = analyse(torch.from_numpy(joined).T[None])
            parts = spectra[..., self._channels].split(_CACHED_FRAMES)
            outputs = [self._network(part, self._state) for part in parts]
            talkers, logits = (torch.cat(each)[:, 0] for each in zip(*outputs, strict=True))
            speech = logits.sigmoid()
            frames = torch.cat([self._last, self._refiner(spectra[:, 0], talkers, speech)])
            self._last = frames[-1:]
            audio = torch.stack([synthesise(talker) for talker in frames.unbind(-1)], 1)
        return Separated(audio.numpy(), speech.numpy())
