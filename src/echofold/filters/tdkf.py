"""The exact time-domain Kalman filter: the manifold paper's equations, on the taps themselves."""

import contextlib
from typing import Any

import numpy as np
import psutil
from scipy import linalg

from echofold.audio.blocks import number, whole_number
from echofold.audio.levels import Signal
from echofold.compiled.threads import OneThread
from echofold.errors import EchofoldError
from echofold.filters.dense import DenseKalman
from echofold.filters.past import Past
from echofold.filters.protocol import Setup
from echofold.filters.start import Start, first_noise

_MOST_BYTES = 8 << 30  # a second of audio would then take ten minutes
_THREADED_FROM = 4000  # weights in one covariance, whose products are then worth sharing out


class Tdkf:
    latency = 0

    def __init__(
        self,
        setup: Setup,
        *,
        block: int = 64,
        fading: float = 1.0,
        smoothing: float = 0.95,
        mean: Any = None,
        covariance: Any = None,
        noise: Any = None,
        bits: int = 64,
    ) -> None:
        self.block, self.taps = whole_number("block", block, 1, 512), setup.taps
        fading, smoothing = number("fading", fading, 0.5, 1), number("smoothing", smoothing, 0, 1)
        if bits not in (32, 64):
            raise EchofoldError(f"bits must be 32 or 64, not {bits!r}")
        self._type = np.float32 if bits == 32 else np.float64
        start, noise = Start(setup, mean, covariance), first_noise(noise, setup.mics)
        self._shape, self._past = start.shape, Past(setup.taps - 1, setup.speakers)

        # Microphones that start independent stay so, and are cheaper apart.
        self._together = together = setup.mics if start.joint else 1
        needed = setup.mics * together * (setup.speakers * setup.taps) ** 2 * bits // 8
        refusal = EchofoldError(
            f"tdkf needs {needed / 2**30:.1f} GiB for {setup.mics} × {setup.speakers} paths of "
            f"{setup.taps} taps, which is too much; use fewer taps, or fdkf"
        )
        if needed > min(_MOST_BYTES, 0.8 * psutil.virtual_memory().available):
            raise refusal
        try:
            self._filters = [
                DenseKalman(
                    start.mean[mics].reshape(-1),
                    start.dense(mics, self._type),
                    fading,
                    smoothing,
                    None if noise is None else np.repeat(noise[mics], self.block),
                )
                for mics in (slice(at, at + together) for at in range(0, setup.mics, together))
            ]
        except MemoryError as error:
            raise refusal from error
        large = len(self._filters[0].state) >= _THREADED_FROM
        self._threads = contextlib.nullcontext if large else OneThread()

    def process(self, mic: Signal, ref: Signal) -> Signal:
        with self._threads():
            return self._process(mic, ref)

    def _process(self, mic: Signal, ref: Signal) -> Signal:
        out, played = np.empty_like(mic), self._past.before(ref)
        for at in range(0, len(mic), self.block):
            here = slice(at, at + self.block)
            window = played[at : at + self.block + self.taps - 1]
            rows = np.lib.stride_tricks.sliding_window_view(window, self.taps, 0)[..., ::-1]
            rows = rows.astype(self._type, "C").reshape(self.block, -1)  # equation 1
            error = mic[here].T - self.responses().reshape(mic.shape[1], -1) @ rows.T
            out[here] = error.T
            joint = linalg.block_diag(*[rows] * self._together)  # equation 2
            for part, own in zip(self._filters, error.reshape(len(self._filters), -1), strict=True):
                part.update(joint, own)
        return out

    def responses(self) -> Signal:
        return np.concatenate([part.state for part in self._filters]).reshape(self._shape)
