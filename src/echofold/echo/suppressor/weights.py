"""The suppressor's weights file: safetensors, with a format name and a version."""

import functools
from pathlib import Path

import numpy as np
import safetensors.numpy

from echofold.audio.levels import Signal
from echofold.audio.outputs import whole
from echofold.echo.suppressor.network import SHAPES, Weights, dense
from echofold.errors import EchofoldError

SHIPPED = Path(__file__).with_name("suppressor.safetensors")
_FORMAT, _VERSION = "echofold-suppressor", "1"
_SHAPES = {f"{name}.weight": shape for name, shape in SHAPES.items()} | {
    f"{name}.bias": shape[:1] for name, shape in SHAPES.items()
}


def save(path: Path, tensors: dict[str, Signal], notes: dict[str, str]) -> None:
    halved = {name: np.ascontiguousarray(tensors[name], np.float16) for name in _SHAPES}
    metadata = {**notes, "format": _FORMAT, "version": _VERSION}
    with whole(path) as draft:
        draft.write_bytes(safetensors.numpy.save(halved, metadata))


def read(path: Path) -> dict[str, Signal]:
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != _FORMAT:
                raise EchofoldError(f"{path} does not hold the weights of a suppressor")
            if metadata.get("version") != _VERSION:
                raise EchofoldError(
                    f"{path} has format version {metadata.get('version')}, "
                    f"but this release reads version {_VERSION}"
                )
            tensors = {name: file.get_tensor(name) for name in _SHAPES}
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise EchofoldError(f"cannot read {path} as weights: {error}") from error
    for name, shape in _SHAPES.items():
        if tensors[name].shape != shape or not np.isfinite(tensors[name]).all():
            raise EchofoldError(f"{path} is damaged: {name} is not {shape} finite numbers")
    return tensors


def load(path: Path) -> Weights:
    return _packed(read(path))


@functools.cache
def shipped() -> Weights:
    return load(SHIPPED)


@functools.cache
def blank() -> Weights:
    """For a canceller that does not suppress."""
    return _packed({name: np.zeros(shape, np.float32) for name, shape in _SHAPES.items()})


def _packed(tensors: dict[str, Signal]) -> Weights:
    return Weights(*(dense(tensors[f"{name}.weight"], tensors[f"{name}.bias"]) for name in SHAPES))
