"""safetensors files of float32 arrays, with a format name, a version and facts in JSON."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import safetensors.numpy

from echofold.audio.levels import Signal
from echofold.audio.outputs import whole
from echofold.errors import EchofoldError

Content = TypeVar("Content")
_LARGEST = 1e15  # whose square still fits float32


class Format(NamedTuple):
    name: str
    version: str
    holds: str
    made_by: str

    def write(self, path: Path, tensors: dict[str, Signal], facts: dict[str, Any]) -> None:
        metadata = {name: json.dumps(fact) for name, fact in facts.items()}
        metadata |= {"format": self.name, "version": self.version}
        tensors = {name: np.ascontiguousarray(value, np.float32) for name, value in tensors.items()}
        with whole(path) as draft:
            draft.write_bytes(safetensors.numpy.save(tensors, metadata))

    def read(
        self, path: Path, assembled: Callable[[dict[str, Signal], dict[str, Any]], Content]
    ) -> Content:
        """`assembled` takes the tensors and the facts. Whatever it trips over counts as damage."""
        try:
            with safetensors.safe_open(path, "np") as file:
                metadata = file.metadata() or {}
                if metadata.pop("format", None) != self.name:
                    raise EchofoldError(
                        f"{path} does not hold {self.holds}; `{self.made_by}` makes one"
                    )
                if (version := metadata.pop("version", None)) != self.version:
                    raise EchofoldError(
                        f"{path} has format version {version}, "
                        f"but this release reads version {self.version}"
                    )
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (OSError, TypeError, AttributeError, safetensors.SafetensorError) as error:
            raise EchofoldError(f"cannot read {path} as {self.holds}: {error}") from error
        try:
            for name, value in tensors.items():
                ends = [value.min(initial=0), value.max(initial=0)]
                if value.dtype != np.float32 or not np.abs(ends).max() < _LARGEST:
                    raise ValueError(f"{name} is not float32 of a sensible size")
            return assembled(tensors, {name: json.loads(text) for name, text in metadata.items()})
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise EchofoldError(f"{path} is damaged: {cause}") from error
