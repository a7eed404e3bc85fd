"""The normalised least-mean-square filter: the duplex paper's equation 3, sample by sample."""

import numpy as np

from echofold.audio.blocks import number
from echofold.audio.levels import SILENCE, Signal
from echofold.compiled import lanes
from echofold.compiled.kernels import entry
from echofold.filters.past import Past
from echofold.filters.protocol import Setup

_QUIET_POWER = 1e-4  # of playback at -40 dBFS, below which the default step shrinks


class Nlms:
    block, latency = 1, 0

    def __init__(
        self, setup: Setup, *, step: float = 0.5, regularisation: float | None = None
    ) -> None:
        self.taps, size = setup.taps, setup.taps * setup.speakers
        self._step = number("step", step, 0, 1.99)
        floor = _QUIET_POWER * size if regularisation is None else regularisation
        self._floor = number("regularisation", floor, 0, 1e30) + SILENCE
        self._weights = lanes.zeros((setup.mics, size), np.float32)  # the oldest sample's first
        self._owed = np.zeros(setup.mics, np.float32)  # the last update, over its regressor
        self._past = Past(setup.taps, setup.speakers)
        self.process(np.zeros((0, setup.mics), np.float32), self._past.samples[:0])

    def process(self, mic: Signal, ref: Signal) -> Signal:
        out, played = np.empty_like(mic), self._past.before(ref)
        _run(self._weights, self._owed, self._step, self._floor, mic, played, out)
        return out

    def responses(self) -> Signal:
        played = self._past.samples
        weights = self._weights.reshape(-1, *played.shape) + self._owed[:, None, None] * played
        return weights[:, ::-1].transpose(0, 2, 1)


@entry
def _run(
    weights: Signal, owed: Signal, step: float, floor: float, mic: Signal, ref: Signal, out: Signal
) -> None:
    """One pass over the weights makes the last sample's update and this sample's prediction."""
    speakers, flat = ref.shape[1], ref.reshape(-1)
    for m in range(len(weights)):
        h, push = weights[m], owed[m]
        for t in range(len(mic)):
            last, x = flat[t * speakers :], flat[(t + 1) * speakers :]
            echo = energy = np.float32(0)
            for n in range(len(h)):
                h[n] += push * last[n]
                echo += h[n] * x[n]
                energy += x[n] * x[n]
            out[t, m] = error = mic[t, m] - echo
            push = np.float32(step * error / (energy + floor) if energy else 0)
        owed[m] = push
