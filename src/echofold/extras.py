"""Imports of the libraries that come with an extra."""

import importlib
from typing import Any

from echofold.errors import EchofoldError


def optional(module: str, extra: str, job: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise EchofoldError(
            f"{job} needs {module}: install echofold with its [{extra}] extra"
        ) from error
