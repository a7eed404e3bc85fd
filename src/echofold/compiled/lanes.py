"""Sixteen neighbouring frequency bins as one Numba value, so that kernels are always vectorised.

An array of dtype `REAL` or `COMPLEX` holds one such value per element. Inside a kernel, `load` and
`store` move it to and from registers, and `+ - * /` work as they do on scalars. The values are
LLVM's generic vectors, which it maps to whatever the processor has (AVX-512, AVX2, SSE, NEON).
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

from echofold.compiled.kernels import INNER, kernel

WIDTH = 16
REAL = np.dtype([("re", np.float32, WIDTH)])
COMPLEX = np.dtype([("re", np.float32, WIDTH), ("im", np.float32, WIDTH)])

QUIET = 1e-24  # added to a power: far below any sound, and far above the slow denormal floats

Lanes = Any  # a value that exists only inside kernels
LaneArray = NDArray[Any]

_CACHE_LINE_BYTES = 64
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_FAST = ("contract", "nsz", "reassoc")


def zeros(shape: tuple[int, ...], dtype: Any) -> LaneArray:
    """Like `numpy.zeros`, on a cache-line boundary: a load across two lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE_BYTES, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE_BYTES
    return raw[start : start + size].view(dtype).reshape(shape)


def pack(values: NDArray[Any]) -> LaneArray:
    """(..., bins) to (..., groups), padded with zeros."""
    *leading, bins = values.shape
    groups = -(-bins // WIDTH)
    padded = np.zeros((*leading, groups * WIDTH), values.dtype)
    padded[..., :bins] = values
    padded = padded.reshape(*leading, groups, WIDTH)
    packed = zeros((*leading, groups), COMPLEX if np.iscomplexobj(values) else REAL)
    packed["re"] = padded.real
    if np.iscomplexobj(values):
        packed["im"] = padded.imag
    return packed


def unpack(packed: LaneArray) -> NDArray[Any]:
    """(..., groups) to (..., groups * WIDTH)."""
    values = packed["re"] + 1j * packed["im"] if packed.dtype == COMPLEX else packed["re"].copy()
    return values.reshape(*packed.shape[:-1], -1)


def floats(packed: LaneArray) -> NDArray[np.float32]:
    """A `REAL` array (..., groups) as (..., groups * WIDTH), in the same memory."""
    return packed.view(np.float32)


class _Real(types.Type):
    def __init__(self) -> None:
        super().__init__("RealLanes")


class _Complex(types.Type):
    def __init__(self) -> None:
        super().__init__("ComplexLanes")


_real, _complex = _Real(), _Complex()
_PAIR = ir.ArrayType(_VECTOR, 2)
register_model(_Real)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
register_model(_Complex)(lambda manager, kind: models.PrimitiveModel(manager, kind, _PAIR))


def _parts(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    """The real and, if there is one, the imaginary vector. A scalar fills every lane."""
    if kind == _complex:
        return [builder.extract_value(value, part) for part in range(2)]
    if kind == _real:
        return [value]
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return [builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))]


def _joined(builder: Any, parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.pack_array(builder, parts)


def _define(
    arity: int, result: Callable[..., Any], emit: Callable[..., list[Any]]
) -> Callable[..., Lanes]:
    """A kernel function: `result` maps argument types to a type, `emit` their parts to parts."""

    def typed(*kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            parts = [_parts(context, builder, *pair) for pair in zip(kinds, values, strict=True)]
            return _joined(builder, emit(builder, *parts))

        return result(*kinds)(*kinds), generate

    # Numba reads an intrinsic's argument count from its signature.
    forms = {
        1: lambda _, a: typed(a),
        2: lambda _, a, b: typed(a, b),
        4: lambda _, a, b, c, d: typed(a, b, c, d),
    }
    return intrinsic(forms[arity])


def _widest(*kinds: Any) -> Any:
    return _complex if _complex in kinds else _real


def _always_real(*_: Any) -> Any:
    return _real


def _each(name: str) -> Callable[..., list[Any]]:
    """`name` on each part of the first value; a real second value serves both parts."""
    return lambda builder, a, b: [
        getattr(builder, name)(part, b[index % len(b)], flags=_FAST) for index, part in enumerate(a)
    ]


def _multiply(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    a, b = sorted((a, b), key=len, reverse=True)
    if len(b) == 1:
        return _each("fmul")(builder, a, b)
    re_re, im_im = _each("fmul")(builder, a, b)
    re_im, im_re = _each("fmul")(builder, a, b[::-1])
    return [builder.fsub(re_re, im_im, flags=_FAST), builder.fadd(re_im, im_re, flags=_FAST)]


def _inner(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    return [builder.fadd(*_each("fmul")(builder, a, b), flags=_FAST)]


def _choose(builder: Any, a: Any, b: Any, below: list[Any], otherwise: list[Any]) -> list[Any]:
    mask = builder.fcmp_ordered("<", a[0], b[0])
    return [builder.select(mask, *pair) for pair in zip(below, otherwise, strict=True)]


def _llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, values, fastmath=_FAST)


def _total(builder: Any, a: list[Any]) -> list[Any]:
    return [_llvm(builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(0), a[0])]


def _shuffle(order: list[int]) -> Callable[..., list[Any]]:
    """Reorders the floats of a complex value, counted through `re` and then `im`."""
    masks = [ir.VectorType(ir.IntType(32), WIDTH)(order[at : at + WIDTH]) for at in (0, WIDTH)]
    return lambda builder, a: [builder.shuffle_vector(*a, mask) for mask in masks]


def _octaves(builder: Any, a: list[Any]) -> list[Any]:
    """log2 to within 0.09, read from the float's bits: exact at each power of two."""
    bits = builder.sitofp(builder.bitcast(a[0], ir.VectorType(ir.IntType(32), WIDTH)), _VECTOR)
    return [builder.fsub(builder.fmul(bits, _VECTOR([2.0**-23] * WIDTH)), _VECTOR([127.0] * WIDTH))]


def _halves(builder: Any, a: list[Any]) -> list[Any]:
    words = ir.VectorType(ir.IntType(32), WIDTH)
    bits = builder.bitcast(a[0], words)
    low, high = builder.shl(bits, words([16] * WIDTH)), builder.and_(bits, words([-65536] * WIDTH))
    return [builder.bitcast(half, _VECTOR) for half in (low, high)]


_UNZIPPED = [*range(0, 2 * WIDTH, 2), *range(1, 2 * WIDTH, 2)]
from_pairs = _define(1, _widest, _shuffle(_UNZIPPED))  # from NumPy's re, im, re, im, ...
to_pairs = _define(1, _widest, _shuffle(np.argsort(_UNZIPPED).tolist()))
fill = _define(1, _always_real, lambda builder, a: a)
join = _define(2, lambda *_: _complex, lambda builder, re, im: re + im)
real = _define(1, _always_real, lambda builder, a: a[:1])
imag = _define(1, _always_real, lambda builder, a: a[1:])
conj = _define(1, _widest, lambda builder, a: [a[0], builder.fneg(a[1])])
inner = _define(2, _always_real, _inner)  # Re(a conj(b))
power = _define(1, _always_real, lambda builder, a: _inner(builder, a, a))  # |a|²
sqrt = _define(1, _always_real, lambda builder, a: [_llvm(builder, "sqrt", _VECTOR, a[0])])
rough_log2 = _define(1, _always_real, _octaves)
from_bfloat_pairs = _define(1, lambda _: _complex, _halves)  # each float's low and high 16 bits
total = _define(1, lambda _: types.float32, _total)  # the sum over the lanes
least = _define(2, _always_real, lambda builder, a, b: _choose(builder, a, b, a, b))
most = _define(2, _always_real, lambda builder, a, b: _choose(builder, a, b, b, a))
if_less = _define(4, _widest, _choose)  # c where a < b, else d


def _operator(
    emit: Callable[..., list[Any]], fits: Callable[[Any, Any], bool], *names: Any
) -> None:
    function = _define(2, _widest, emit)

    def select(a, b):  # type: ignore[no-untyped-def]  # Numba compares annotations too
        if {a, b} & {_real, _complex} and fits(a, b):
            return lambda a, b: function(a, b)
        return None

    for name in names:
        overload(name, jit_options={"forceinline": True, **INNER})(select)


def _alike(a: Any, b: Any) -> bool:
    return bool((a == _complex) == (b == _complex))


_operator(_each("fadd"), _alike, operator.add, operator.iadd)
_operator(_each("fsub"), _alike, operator.sub, operator.isub)
_operator(_multiply, lambda a, b: True, operator.mul, operator.imul)
_operator(_each("fdiv"), lambda a, b: b != _complex, operator.truediv)


def _slots(builder: Any, element: Any, count: int) -> list[Any]:
    first = builder.bitcast(element, _VECTOR.as_pointer())
    return [builder.gep(first, [ir.IntType(32)(part)]) for part in range(count)]


@intrinsic
def load(_: Any, element: Any) -> Any:
    """The value in one element of a `REAL` or `COMPLEX` array."""
    count = len(element.fields)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slots = _slots(builder, values[0], count)
        return _joined(builder, [builder.load(slot, align=4) for slot in slots])

    return (_real, _complex)[count - 1](element), generate


@intrinsic
def store(_: Any, element: Any, value: Any) -> Any:
    """Write `value` to one element of a `REAL` or `COMPLEX` array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = _parts(context, builder, value, values[1])
        for slot, part in zip(_slots(builder, values[0], len(element.fields)), parts, strict=True):
            builder.store(part, slot, align=4)
        return context.get_dummy_value()

    return types.none(element, value), generate


@kernel
def copy(source: LaneArray, target: LaneArray) -> None:
    for n in range(source.size):
        store(target.flat[n], load(source.flat[n]))
