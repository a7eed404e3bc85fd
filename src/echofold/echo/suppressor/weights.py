"""The suppressor's weights file: safetensors, with a format name and a version."""

import functools
from pathlib import Path

import numpy as np

from echofold.audio.levels import Signal
from echofold.audio.tensor_files import TensorFormat
from echofold.echo.suppressor.network import SHAPES, Weights, dense
from echofold.errors import EchofoldError

SHIPPED = Path(__file__).with_name("suppressor.safetensors")
_FORMAT = TensorFormat(
    "echofold-suppressor", "1", "the weights of a suppressor", "echofold train suppressor"
)
_SHAPES = {f"{name}.weight": shape for name, shape in SHAPES.items()} | {
    f"{name}.bias": shape[:1] for name, shape in SHAPES.items()
}


def save(path: Path, tensors: dict[str, Signal], notes: dict[str, str]) -> None:
    _FORMAT.save(path, {name: np.asarray(tensors[name], np.float16) for name in _SHAPES}, notes)


def read(path: Path) -> dict[str, Signal]:
    tensors, _ = _FORMAT.load(path)
    for name, shape in _SHAPES.items():
        if np.shape(tensors.get(name, 0)) != shape or not np.isfinite(tensors[name]).all():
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
