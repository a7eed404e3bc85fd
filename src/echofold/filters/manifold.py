"""The extended Kalman filter on a learned manifold, of Hardenbicker, Hahn and Jax.

It tracks the latent of a prior's decoder, jointly over all microphones. By default the latent has
a velocity and a residual filter beside it; `paper=True` gives the paper's equations alone.
"""

from typing import Any

import numpy as np

from echofold.audio.blocks import number, whole_number
from echofold.audio.levels import Signal
from echofold.compiled.threads import OneThread
from echofold.errors import EchofoldError
from echofold.filters.manifold_rows import Bank
from echofold.filters.manifold_trackers import GlidingTracker, PaperTracker
from echofold.filters.protocol import Setup
from echofold.filters.start import first_noise

_BLOCKS_AT_ONCE = 8  # through the bank, which then reads its filters once for all of them


class Manifold:
    """It adapts every `step` samples, the paper's r. Every `steps` of those make a block, for
    which it filters the decoder's last layer and takes the Jacobian of the others once.
    """

    latency = 0

    def __init__(
        self,
        setup: Setup,
        *,
        paper: bool = False,
        step: int = 64,
        steps: int = 4,
        smoothing: float | None = None,
        noise: Any = None,
        fading: float | None = None,
        speed: float | None = None,
        weak: float = 0.2,
    ) -> None:
        if (prior := setup.prior) is None:
            raise EchofoldError("the manifold method needs a prior; `echofold learn` makes one")
        if (speed if paper else fading) is not None:
            raise EchofoldError("fading is a setting for paper=True, and speed for paper=False")
        self._step, self.taps = whole_number("step", step, 8, 512), prior.shape[2]
        self.block = self._step * whole_number("steps", steps, 1, 64)
        smoothing = number(
            "smoothing", (0.95 if paper else 0.98) if smoothing is None else smoothing, 0, 1
        )
        noise = first_noise(noise, setup.mics)
        self._tracker: PaperTracker | GlidingTracker
        if paper:
            fading = number("fading", 1 if fading is None else fading, 0.5, 1)
            self._tracker = PaperTracker(prior, self._step, fading, smoothing, noise)
        else:
            speed = None if speed is None else number("speed", speed, 0, 20)
            weak = number("weak", weak, 0, 1)
            self._tracker = GlidingTracker(prior, self._step, smoothing, noise, speed, weak)
        self._decoder = decoder = self._tracker.decoder
        self._bank = Bank(decoder.basis, setup.speakers, self.block, summed=decoder.heads[1] == 1)
        self._one_thread = OneThread()

    def process(self, mic: Signal, ref: Signal) -> Signal:
        out, batch = np.empty_like(mic), _BLOCKS_AT_ONCE * self.block
        with self._one_thread():
            for first in range(0, len(mic), batch):
                for index, heard in enumerate(self._bank.process(ref[first : first + batch])):
                    here = slice(first + index * self.block, first + (index + 1) * self.block)
                    self._adapt(heard, mic[here], ref[here], out[here])
        return out

    def responses(self) -> Signal:
        features = self._decoder.features(self._tracker.latent[None])
        return self._decoder.expand(features)[0] + self._tracker.offset()

    def _adapt(self, heard: Signal, mic: Signal, ref: Signal, out: Signal) -> None:
        """`heard` is one block of the bank's output."""
        tracker, decoder = self._tracker, self._decoder
        rows = heard @ decoder.slopes(tracker.latent).mT if decoder.layers else heard
        rows = rows[:, 0] if rows.shape[1] == 1 else rows.sum(1)  # X V, (mics, block, dim)
        for at in range(0, self.block, self._step):
            here = slice(at, at + self._step)
            echo = (heard[:, :, here] @ decoder.features(tracker.latent[None]).mT).sum((1, 3))  # 6c
            if mic[here].any():
                out[here] = tracker.step(mic[here].T - echo, rows[:, here], ref[here]).T
            else:  # a muted microphone says nothing of the room
                out[here] = 0
                tracker.skip(ref[here])
        tracker.age(self.block)
