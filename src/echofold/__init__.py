"""echofold lets a device listen while it speaks."""

import importlib
from typing import TYPE_CHECKING, Any

from echofold.errors import EchofoldError

if TYPE_CHECKING:
    from echofold.echo.canceller import Canceller
    from echofold.echo.recordings import cancel
    from echofold.echo.stats import Stats
    from echofold.paths.crosstalk import Crosstalk
    from echofold.paths.identification import identify
    from echofold.priors.prior import Prior, load_prior
    from echofold.speech.transcriber import Transcriber, transcribe
    from echofold.training.priors import learn_prior
    from echofold.transcripts.words import Word

__all__ = [
    "Canceller",
    "Crosstalk",
    "EchofoldError",
    "Prior",
    "Stats",
    "Transcriber",
    "Word",
    "cancel",
    "identify",
    "learn_prior",
    "load_prior",
    "transcribe",
]
__version__ = "0.2.0"

# Imported on first use, so that `echofold --help` does not wait for Numba.
_HOMES = {
    "Canceller": "echo.canceller",
    "Crosstalk": "paths.crosstalk",
    "Prior": "priors.prior",
    "Stats": "echo.stats",
    "Transcriber": "speech.transcriber",
    "Word": "transcripts.words",
    "cancel": "echo.recordings",
    "identify": "paths.identification",
    "learn_prior": "training.priors",
    "load_prior": "priors.prior",
    "transcribe": "speech.transcriber",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'echofold' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"echofold.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
