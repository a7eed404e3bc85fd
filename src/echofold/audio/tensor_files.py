"""safetensors files with a format name and a version: all weights, priors and sets of responses."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.numpy

from echofold.audio.levels import Signal
from echofold.audio.outputs import whole
from echofold.errors import EchofoldError


@dataclass(frozen=True)
class TensorFormat:
    name: str
    version: str
    holds: str
    made_by: str

    def save(self, path: Path, tensors: dict[str, Signal], metadata: dict[str, str]) -> None:
        # The library writes an array's memory as it lies, whatever its strides.
        ordered = {
            name: value.astype(value.dtype, "C", copy=False) for name, value in tensors.items()
        }
        metadata = {**metadata, "format": self.name, "version": self.version}
        with whole(path) as draft:
            draft.write_bytes(safetensors.numpy.save(ordered, metadata))

    def load(self, path: Path) -> tuple[dict[str, Signal], dict[str, str]]:
        """The tensors, and the metadata other than the name and the version."""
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
                return {name: file.get_tensor(name) for name in file.keys()}, metadata  # noqa: SIM118
        except (OSError, TypeError, AttributeError, safetensors.SafetensorError) as error:
            raise EchofoldError(f"cannot read {path} as {self.holds}: {error}") from error
