"""Files of float32 arrays, with facts in JSON."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from echofold.audio.levels import Signal
from echofold.audio.tensor_files import TensorFormat
from echofold.errors import EchofoldError

Content = TypeVar("Content")
_LARGEST = 1e15  # whose square still fits float32


class Format(TensorFormat):
    def write(self, path: Path, tensors: dict[str, Signal], facts: dict[str, Any]) -> None:
        singles = {name: np.asarray(value, np.float32) for name, value in tensors.items()}
        self.save(path, singles, {name: json.dumps(fact) for name, fact in facts.items()})

    def read(
        self, path: Path, assembled: Callable[[dict[str, Signal], dict[str, Any]], Content]
    ) -> Content:
        """`assembled` takes the tensors and the facts. Whatever it trips over counts as damage."""
        tensors, metadata = self.load(path)
        try:
            for name, value in tensors.items():
                ends = [value.min(initial=0), value.max(initial=0)]
                if value.dtype != np.float32 or not np.abs(ends).max() < _LARGEST:
                    raise ValueError(f"{name} is not float32 of a sensible size")
            return assembled(tensors, {name: json.loads(text) for name, text in metadata.items()})
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise EchofoldError(f"{path} is damaged: {cause}") from error
