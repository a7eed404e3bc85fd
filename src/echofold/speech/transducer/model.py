"""A trained transducer with all that it needs, and its file: safetensors, named and versioned."""

import dataclasses
import json
import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from echofold.audio.geometry import Geometry
from echofold.audio.levels import Signal
from echofold.audio.tensor_files import TensorFormat
from echofold.errors import EchofoldError
from echofold.speech.transducer.features import FFT
from echofold.speech.transducer.network import Transducer
from echofold.speech.transducer.sizes import Sizes
from echofold.speech.transducer.units import Units

_FORMAT = TensorFormat(
    "echofold-transducer", "1", "a trained transducer", "echofold train transducer"
)
_SAME_PLACE_M = 0.005  # within the variety of fit that training sees
HOW_TO_TRAIN = "train one on your corpus with `echofold train transducer`"


@dataclass
class Model:
    network: Transducer
    units: Units
    geometry: Geometry
    beams: Signal  # (beams, bins, mics)
    lag_s: float = 0.0  # from a word's end to the frame that gives it, as validation found it
    notes: dict[str, str] = field(default_factory=dict)

    def check(self, geometry: Geometry) -> None:
        own, given = self.geometry.positions, geometry.positions
        if own.shape != given.shape or np.abs(own - given).max() > _SAME_PLACE_M:
            raise EchofoldError(
                f"this transducer was trained for {self.geometry.name} ({len(own)} microphones), "
                f"and those of {geometry.name} ({len(given)}) lie elsewhere; {HOW_TO_TRAIN} --array"
            )


def save(path: Path, model: Model) -> None:
    tensors = {
        f"network.{name}": (value.half() if value.is_floating_point() else value).cpu().numpy()
        for name, value in model.network.state_dict().items()
    }
    tensors["beams"] = torch.view_as_real(torch.tensor(model.beams)).numpy()
    tensors["units"] = np.frombuffer(model.units.stored, np.uint8)
    metadata = {
        "sizes": json.dumps(dataclasses.asdict(model.network.sizes)),
        "geometry": json.dumps(dataclasses.asdict(model.geometry)),
        "lag_s": str(float(model.lag_s)),
        "notes": json.dumps(model.notes),
    }
    _FORMAT.save(path, tensors, metadata)


def load(path: Path) -> Model:
    if not path.is_file():
        raise EchofoldError(f"the transducer model {path} is not a file; {HOW_TO_TRAIN}")
    tensors, metadata = _FORMAT.load(path)
    try:
        return _assembled({name: torch.tensor(value) for name, value in tensors.items()}, metadata)
    except (LookupError, TypeError, ValueError, RuntimeError, OSError) as error:
        raise EchofoldError(f"{path} is damaged: {str(error)[:200]}") from error


def _assembled(tensors: dict[str, torch.Tensor], metadata: dict[str, str]) -> Model:
    sizes, lag_s = Sizes(**json.loads(metadata["sizes"])), float(metadata["lag_s"])
    if not (math.isfinite(lag_s) and all(value.isfinite().all() for value in tensors.values())):
        raise ValueError("it holds numbers that are not finite")
    place = json.loads(metadata["geometry"])
    mics, loudspeakers = (tuple(map(tuple, place[key])) for key in ("mics", "loudspeakers"))
    geometry = Geometry(mics, tuple(place["mouth"]), loudspeakers, str(place["name"]))
    units = Units(tensors.pop("units").numpy().tobytes())
    beams = torch.view_as_complex(tensors.pop("beams")).numpy()
    if (len(units.texts), *beams.shape) != (sizes.units, sizes.beams, FFT // 2 + 1, len(mics)):
        raise ValueError("its units or beams do not fit its network")
    with torch.device("meta"):  # nothing is allocated on the word of the metadata
        network = Transducer(sizes)
    weights = {
        name.removeprefix("network."): value.float() if value.is_floating_point() else value
        for name, value in tensors.items()
    }
    network.load_state_dict(weights, assign=True)
    return Model(network.eval(), units, geometry, beams, lag_s, json.loads(metadata["notes"]))
