"""A block-diagonal covariance P, and the two things a Kalman filter does with it.

`p` is (size, BLOCK) real lanes. Each Hermitian block keeps its diagonal, the real parts below it,
and their imaginary parts mirrored above it. `x` and `k` are (size,) complex lanes.
"""

from echofold.compiled.kernels import inlined
from echofold.compiled.lanes import (
    LaneArray,
    Lanes,
    conj,
    fill,
    imag,
    inner,
    join,
    load,
    most,
    real,
    store,
)

# Four frames of one loudspeaker, or two of each of two: what overlap and stereo correlate most.
BLOCK = 4


@inlined
def project(p: LaneArray, x: LaneArray, k: LaneArray) -> Lanes:
    """Set k = P x*, and return xᵀ P x*: the variance of the prediction."""
    variance = fill(0)
    for at in range(len(k) // BLOCK):
        first, part = at * BLOCK, fill(0)
        for i in range(BLOCK):
            row = conj(load(x[first + i])) * load(p[first + i, i])
            for j in range(BLOCK):
                if j != i:
                    lower = join(
                        load(p[first + max(i, j), min(i, j)]), load(p[first + min(i, j), max(i, j)])
                    )
                    row += (lower if j < i else conj(lower)) * conj(load(x[first + j]))
            store(k[first + i], row)
            part += real(row * load(x[first + i]))
        variance += part
    return most(variance, 0)


@inlined
def shrink(p: LaneArray, k: LaneArray, scale: Lanes) -> None:
    """P -= scale · k kᴴ, within each block."""
    for at in range(len(k) // BLOCK):
        first = at * BLOCK
        for i in range(BLOCK):
            scaled = load(k[first + i]) * scale
            store(p[first + i, i], load(p[first + i, i]) - inner(scaled, load(k[first + i])))
            for j in range(i):
                drop = scaled * conj(load(k[first + j]))
                store(p[first + i, j], load(p[first + i, j]) - real(drop))
                store(p[first + j, i], load(p[first + j, i]) - imag(drop))
