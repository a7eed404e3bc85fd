"""The compiler settings of every kernel, and the way that state reaches one."""

import contextlib
import functools
import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, cgutils, event
from numba.core.runtime import nrtdynmod
from numba.experimental import structref
from numba.extending import intrinsic
from numpy.typing import NDArray

from echofold.compiled.linking import LinkOnly

Function = TypeVar("Function", bound=Callable[..., Any])
Scalars = NDArray[Any]  # one record of named numbers, which kernels change in place

# No "nnan" or "ninf": kernels look for both.
_OPTIONS = {"fastmath": {"contract", "nsz", "reassoc", "arcp"}, "error_model": "numpy"}
INNER = {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": LinkOnly,
}
_IMPORT = re.compile(r"^from (echofold\S*) import (\([^)]*|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile a function that only kernels call. It counts no references, so cannot allocate."""
    return cast(Function, numba.njit(function, **_OPTIONS, **INNER))


def inlined(function: Function) -> Function:
    """Like `kernel`, for a few lines in a hot loop."""
    return cast(Function, numba.njit(function, **_OPTIONS, **INNER, forceinline=True))


def view(function: Function) -> Function:
    """Like `inlined`, for a function that returns a slice: Numba allows that only pasted in."""
    return cast(Function, numba.njit(function, inline="always"))


def entry(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(function, **_OPTIONS, nogil=True, no_cfunc_wrapper=True)
    with contextlib.suppress(RuntimeError):  # no folder can be written, so each run compiles
        dispatcher._cache = _PackageCache(function)
    return cast(Function, dispatcher)


def unchecked(function: Function, *examples: Any, notice: str = "") -> Function:
    """An `entry` compiled now for arguments typed as `examples`, and called with no type check.

    The check costs more than a block of audio does. The caller must pass exactly those types.
    `notice` is logged if the compiler has to run.
    """
    with event.install_listener("numba:compile", _Notice(notice)):
        return cast(Function, cast(Any, function).compile(tuple(map(numba.typeof, examples))))


class _Notice(event.Listener):
    def __init__(self, text: str) -> None:
        self._text = text

    def on_start(self, _: Any) -> None:
        if self._text:
            logging.getLogger("echofold").warning(self._text)
        self._text = ""

    def on_end(self, _: Any) -> None:
        pass


def scalars(**values: float) -> Scalars:
    """Named numbers with their first values: `int` and `bool` stay so, the rest is float64."""
    layout = np.dtype([(name, type(value)) for name, value in values.items()], align=True)
    return np.array([tuple(values.values())], layout)


class _PackageCache(caching.FunctionCache):
    """Numba's own cache misses edits to a kernel that is called from another file."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_digest(function.__module__)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs the cache, and not the job
            super().save_overload(signature, compiled)


def _source_digest(module: str) -> bytes:
    """Of a module and of all the kernels' modules that it imports, however indirectly."""
    found, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name], imports = _source(name)
            waiting += imports
    return hashlib.sha256(b"".join(found[name] for name in sorted(found))).digest()


@functools.cache
def _source(module: str) -> tuple[bytes, list[str]]:
    """Nothing for a name that is no module of this package, or one with no kernel."""
    path = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    if b"echofold.compiled" not in source:
        return b"", []
    imports = []
    for home, names in _IMPORT.findall(source.decode()):
        imports += [home, *(f"{home}.{name}" for name in re.findall(r"\b[a-z_]+\b", names))]
    return source, imports


@structref.register
class _BoxType(numba.types.StructRef):
    pass


class Box(structref.StructRefProxy):
    """A tuple of many arrays as one argument, which is far quicker to pass. Made by `box`."""

    state: Any


structref.define_proxy(Box, _BoxType, ["state"])


@intrinsic
def opened(_: Any, boxed: Any) -> Any:
    """The state in a box, for a `kernel`. `boxed.state` would count a reference to every array."""
    payload = boxed.get_data_type()

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        owner = cgutils.create_struct_proxy(boxed)(context, builder, value=values[0]).meminfo
        find = cgutils.get_or_insert_function(
            builder.module, nrtdynmod.meminfo_data_ty, "NRT_MemInfo_data_fast"
        )
        data = builder.bitcast(
            builder.call(find, [owner]), context.get_value_type(payload).as_pointer()
        )
        return cgutils.create_struct_proxy(payload)(context, builder, ref=data).state

    return payload.field_dict["state"](boxed), generate


@entry
def box(state: Any) -> Box:
    return Box(state)
