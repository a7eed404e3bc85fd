import numba
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from echofold.compiled import lanes
from echofold.compiled.lanes import load, store

rng = np.random.default_rng(0)
A, B = rng.normal(size=(2, 32)) + 1j * rng.normal(size=(2, 32))


def test_arithmetic_matches_numpy():
    @numba.njit
    def formula(a, b, out):
        total = 0.0
        for g in range(len(a)):
            x, y = load(a[g]), load(b[g])
            scale = lanes.sqrt(lanes.power(y)) + lanes.most(lanes.inner(x, y), 0.5)
            store(out[g], (x * lanes.conj(y) - 2 * x) / scale)
            total += lanes.total(lanes.least(lanes.real(x), lanes.imag(y)))
        return total

    out = lanes.zeros((2,), lanes.COMPLEX)
    total = formula(lanes.pack(A), lanes.pack(B), out)
    scale = np.abs(B) + np.maximum((A * B.conj()).real, 0.5)
    assert_allclose(lanes.unpack(out), (A * B.conj() - 2 * A) / scale, rtol=1e-5)
    assert_allclose(total, np.minimum(A.real, B.imag).sum(), rtol=1e-5)


def test_pairs_are_numpys_layout():
    @numba.njit
    def convert(pairs, split, back):
        store(split[0], lanes.from_pairs(load(pairs[0])))
        store(back[0], lanes.to_pairs(load(split[0])))

    values = A[:16].astype(np.complex64)
    split, back = lanes.zeros((2, 1), lanes.COMPLEX)
    convert(values.view(lanes.COMPLEX), split, back)
    assert_array_equal(lanes.unpack(split), values)
    assert_array_equal(back.view(np.complex64), values)


def test_rough_log2_is_within_its_stated_error():
    @numba.njit
    def apply(values):
        for g in range(len(values)):
            store(values[g], lanes.rough_log2(load(values[g])))

    exponents = np.linspace(-60, 60, 1024)
    values = lanes.pack(2**exponents)
    apply(values)
    assert_allclose(lanes.unpack(values), exponents, atol=0.09)


def test_arrays_start_on_a_cache_line():
    assert all(lanes.zeros((n,), lanes.REAL).ctypes.data % 64 == 0 for n in range(1, 20))
