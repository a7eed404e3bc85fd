"""The separator's weights file: safetensors, with a format name, a version and its array."""

import functools
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from echofold.audio.geometry import MOST_MICS, Geometry
from echofold.audio.levels import Signal
from echofold.audio.tensor_files import TensorFormat
from echofold.errors import EchofoldError
from echofold.speech.features import feature_count
from echofold.speech.frames import BINS
from echofold.speech.network import Network

SHIPPED = Path(__file__).with_name("separator.safetensors")
_FORMAT = TensorFormat(
    "echofold-separator", "1", "the weights of a separator", "echofold train separator"
)
_SAME_PLACE_M = 0.004  # training moves each microphone about as far
_SAME_MOUTH_M = 0.02


class Trained(NamedTuple):
    network: Network
    basis: Signal  # of its features
    channels: list[int]  # of the array, in the order that the network reads them


def save(
    path: Path, network: Network, basis: Signal, geometry: Geometry, notes: dict[str, str]
) -> None:
    tensors = {
        name: value.detach().to("cpu", torch.float16).numpy()
        for name, value in network.state_dict().items()
    }
    tensors["basis"] = torch.view_as_real(torch.from_numpy(basis)).numpy()
    places = json.dumps([geometry.mouth, *geometry.mics])
    _FORMAT.save(path, tensors, {**notes, "places": places})


def load(path: Path | None, geometry: Geometry) -> Trained:
    """The network in `path`, or the shipped one. The array must hold all of its microphones."""
    network, basis, places = _shipped() if path is None else _read(path)
    gaps = np.linalg.norm(places[1:, None] - geometry.positions, axis=2)
    mouth_gap = np.linalg.norm(places[0] - geometry.mouth)
    if not (gaps.min(1).max() <= _SAME_PLACE_M and mouth_gap <= _SAME_MOUTH_M):
        raise EchofoldError(
            f"{path or 'the shipped separator'} was trained for other microphones than those of "
            f"{geometry.name}; make weights with `echofold train separator --array`, and give "
            "them as the separator"
        )
    return Trained(network, basis, gaps.argmin(1).tolist())


@functools.cache
def _shipped() -> tuple[Network, Signal, Signal]:
    return _read(SHIPPED)


def _read(path: Path) -> tuple[Network, Signal, Signal]:
    stored, metadata = _FORMAT.load(path)
    try:
        tensors = {name: torch.tensor(value).float() for name, value in stored.items()}
        places = np.array(json.loads(metadata["places"]), float).reshape(-1, 3)
        bins, channels, mics, parts = tensors["basis"].shape
        if (bins, mics, parts) != (BINS, len(places) - 1, 2) or not (
            2 <= mics <= MOST_MICS and 2 <= channels - mics <= 80
        ):
            raise ValueError("its beams do not fit its microphones")
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("it holds numbers that are not finite")
        basis = torch.view_as_complex(tensors.pop("basis")).numpy()
        network = Network(feature_count(basis))
        network.load_state_dict(tensors)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise EchofoldError(f"{path} is damaged: {str(error)[:200]}") from error
    return network.eval().requires_grad_(False), basis, places
