"""What is known of the responses before any audio is heard, and its file."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.priors import spectra
from echofold.priors.decoder import Decoder, Layer
from echofold.priors.stored import Format

_FILE = Format("echofold-prior", "1", "a prior", "echofold learn")
_ROUNDING = 1e-5  # of a float32 covariance


@dataclass(frozen=True, eq=False)
class Prior:
    """Responses are `decoder(z)` plus a leftover, where z has a known mean and covariance."""

    rate: int
    decoder: Decoder
    latent_mean: Signal  # (dim,)
    latent_covariance: Signal  # (dim, dim)
    leftover: Signal  # the power that the decoder misses, as `spectra.power` gives it
    latent_motion: Signal | None = None  # (dim, dim): of the change from one example to the next
    delay_s: float | None = None  # of tap 0 behind the reference, where that is always the same

    @property
    def shape(self) -> tuple[int, int, int]:
        """(mics, speakers, taps)."""
        mics, speakers, taps = self.decoder.offset.shape
        return mics, speakers, taps

    @property
    def dim(self) -> int:
        return self.decoder.dim

    @property
    def kind(self) -> str:
        return "vae" if self.decoder.layers else "pca"

    @cached_property
    def mean(self) -> Signal:
        """The responses at the latent mean, (mics, speakers, taps)."""
        return self.decoder(self.latent_mean[None])[0]

    def spread(self) -> Signal:
        """(dim, mics, speakers, taps) rows whose Gram matrix is the covariance of the responses.

        A VAE is linearised at its latent mean.
        """
        root = latent_root(self.latent_covariance).T.astype(np.float32)
        return self.decoder.expand(root @ self.decoder.slopes(self.latent_mean))

    def check_fits(self, rate: int, mics: int, speakers: int) -> None:
        if (self.rate, *self.shape[:2]) != (rate, mics, speakers):
            raise EchofoldError(
                f"the prior is for {_setup(self.rate, *self.shape[:2])}, "
                f"but the audio has {_setup(rate, mics, speakers)}"
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        decoder = self.decoder
        tensors = {"basis": decoder.basis, "offset": decoder.offset, "leftover": self.leftover}
        tensors |= {"latent_mean": self.latent_mean, "latent_covariance": self.latent_covariance}
        optional = {"bypass": decoder.bypass, "latent_motion": self.latent_motion}
        tensors |= {name: value for name, value in optional.items() if value is not None}
        for index, layer in enumerate(decoder.layers):
            tensors |= {f"layer{index}.weight": layer.weight, f"layer{index}.bias": layer.bias}
        layers = [{"heads": layer.heads, "swish": layer.swish} for layer in decoder.layers]
        facts: dict[str, Any] = {
            "rate": int(self.rate),
            "shape": self.shape,
            "heads": decoder.heads,
        }
        facts |= {
            "layers": layers,
            "delay_s": None if self.delay_s is None else float(self.delay_s),
        }
        _FILE.write(Path(path), tensors, facts)

    def __str__(self) -> str:
        setup = _setup(self.rate, *self.shape[:2])
        return f"{self.kind.upper()} of {self.dim} dimensions and {self.shape[2]} taps, for {setup}"

    def __repr__(self) -> str:
        return f"<Prior: {self}>"


def load_prior(path: str | os.PathLike[str]) -> Prior:
    """Read what `Prior.save` or `echofold learn` wrote."""
    return _FILE.read(Path(path), _assembled)


def latent_root(covariance: Signal) -> Signal:
    """The Cholesky factor, also where rounding has left a variance just below zero."""
    floor = _ROUNDING * covariance.diagonal().max(initial=0) + 1e-30
    return np.linalg.cholesky(covariance + np.float64(floor) * np.eye(len(covariance)))


def _assembled(tensors: dict[str, Signal], facts: dict[str, Any]) -> Prior:
    layers = tuple(
        Layer(tensors[f"layer{k}.weight"], tensors[f"layer{k}.bias"], of["heads"], of["swish"])
        for k, of in enumerate(facts["layers"])
    )
    heads, basis = tuple(facts["heads"]), tensors["basis"]
    decoder = Decoder(basis, tensors["offset"], heads, layers, tensors.get("bypass"))
    mean, covariance = tensors["latent_mean"], tensors["latent_covariance"]
    motion, delay_s = tensors.get("latent_motion"), facts.get("delay_s")
    if delay_s is not None and not math.isfinite(delay_s):
        raise ValueError(f"its delay is {delay_s}")
    rate = int(facts["rate"])
    prior = Prior(rate, decoder, mean, covariance, tensors["leftover"], motion, delay_s)
    mics, speakers, taps = prior.shape
    with np.errstate(over="raise", invalid="raise"):
        fits = (
            list(prior.shape) == facts["shape"]
            and min(prior.rate, *prior.shape) > 0
            and basis.shape[3:] == (taps,)
            and np.broadcast_shapes(heads, basis.shape[:2]) == (mics, speakers)
            and prior.latent_mean.shape == (prior.dim,)
            and prior.latent_covariance.shape == (prior.dim, prior.dim)
            and (motion is None or motion.shape == covariance.shape)
            and prior.mean.shape == prior.shape
            and prior.leftover.shape == spectra.frames(prior.mean).shape
        )
    if not fits:
        raise ValueError("the shapes of its parts do not agree")
    if (prior.leftover < 0).any():
        raise ValueError("its leftover holds a negative power")
    try:
        latent_root(covariance)
    except np.linalg.LinAlgError:
        raise ValueError("latent_covariance is not a covariance") from None
    return prior


def _setup(rate: int, mics: int, speakers: int) -> str:
    return f"mics={mics} and speakers={speakers} at {rate} Hz"
