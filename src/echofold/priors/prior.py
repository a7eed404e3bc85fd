"""What is known of the responses before any audio is heard, and its file."""

import json
import math
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from echofold.audio.levels import Signal
from echofold.audio.outputs import whole
from echofold.errors import EchofoldError
from echofold.priors import spectra
from echofold.priors.decoder import Decoder, Layer

_FORMAT, _VERSION = "echofold-prior", "1"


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
        variances, axes = np.linalg.eigh(self.latent_covariance.astype(np.float64))
        root = ((axes * np.sqrt(np.maximum(variances, 0))) @ axes.T).astype(np.float32)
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
        facts: dict[str, Any] = {"rate": int(self.rate), "shape": self.shape, "heads": decoder.heads}
        facts |= {"layers": layers, "delay_s": None if self.delay_s is None else float(self.delay_s)}
        metadata = {name: json.dumps(fact) for name, fact in facts.items()}
        metadata |= {"format": _FORMAT, "version": _VERSION}
        tensors = {name: np.ascontiguousarray(value, np.float32) for name, value in tensors.items()}
        with whole(Path(path)) as draft:
            draft.write_bytes(safetensors.numpy.save(tensors, metadata))

    def __repr__(self) -> str:
        setup = _setup(self.rate, *self.shape[:2])
        return f"<Prior: {self.kind}, {self.dim} dimensions, {self.shape[2]} taps, {setup}>"


def load_prior(path: str | os.PathLike[str]) -> Prior:
    """Read what `Prior.save` or `echofold learn` wrote."""
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != _FORMAT:
                raise EchofoldError(f"{path} does not hold a prior; `echofold learn` makes one")
            if metadata.get("version") != _VERSION:
                raise EchofoldError(
                    f"{path} has format version {metadata.get('version')}, "
                    f"but this release reads version {_VERSION}"
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise EchofoldError(f"cannot read {path} as a prior: {error}") from error
    try:
        return _assembled(tensors, metadata)
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise EchofoldError(f"{path} is damaged: {cause}") from error


def _assembled(tensors: dict[str, Signal], metadata: dict[str, str]) -> Prior:
    for name, value in tensors.items():
        if value.dtype != np.float32 or not np.isfinite(value).all():
            raise ValueError(f"{name} is not finite float32")
    facts: dict[str, Any] = {k: json.loads(metadata[k]) for k in ("rate", "shape", "heads")}
    layers = tuple(
        Layer(tensors[f"layer{k}.weight"], tensors[f"layer{k}.bias"], of["heads"], of["swish"])
        for k, of in enumerate(json.loads(metadata["layers"]))
    )
    heads, basis = tuple(facts["heads"]), tensors["basis"]
    decoder = Decoder(basis, tensors["offset"], heads, layers, tensors.get("bypass"))
    mean, covariance = tensors["latent_mean"], tensors["latent_covariance"]
    motion, delay_s = tensors.get("latent_motion"), json.loads(metadata.get("delay_s", "null"))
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
    if (prior.leftover < 0).any() or (prior.latent_covariance.diagonal() < 0).any():
        raise ValueError("it holds a negative variance")
    return prior


def _setup(rate: int, mics: int, speakers: int) -> str:
    return f"mics={mics} and speakers={speakers} at {rate} Hz"
