"""The one table of adaptive filters."""

import importlib
import inspect
from typing import TYPE_CHECKING, Any, NamedTuple

from echofold.errors import EchofoldError

if TYPE_CHECKING:
    from echofold.filters.protocol import Filter, Setup


class Method(NamedTuple):
    home: str | None  # module and class; None for the default, which is compiled into the engine
    takes_prior: bool = False


METHODS = {
    "kalman": Method(None, takes_prior=True),
    "stft-rls": Method("stft_rls.StftRls"),
    "dual-path": Method("dual_path.DualPath"),
    "nlms": Method("nlms.Nlms"),
    "fdkf": Method("fdkf.Fdkf", takes_prior=True),
    "tdkf": Method("tdkf.Tdkf", takes_prior=True),
    "manifold": Method("manifold.Manifold", takes_prior=True),
}


def check(method: Any, has_prior: bool, settings: dict[str, Any]) -> None:
    if not (isinstance(method, str) and method in METHODS):
        raise EchofoldError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if has_prior and not METHODS[method].takes_prior:
        raise EchofoldError(f"the {method} method takes no prior")
    known = inspect.getfullargspec(_class(method)).kwonlyargs if METHODS[method].home else []
    if unknown := sorted(settings.keys() - {"taps", *known}):
        has = f"its settings are {', '.join(known)}" if known else "it has none"
        raise EchofoldError(f"{unknown[0]} is no setting of the {method} method: {has}")


def new_filter(method: str, setup: "Setup", settings: dict[str, Any]) -> "Filter":
    return _class(method)(setup, **settings)


def _class(method: str) -> Any:
    module, name = str(METHODS[method].home).split(".")
    return getattr(importlib.import_module(f"echofold.filters.{module}"), name)
