"""Whether the two hot kernels are vectorised, and how near they come to the processor's limit.

    python benchmarks/hot_loops.py

The limit is a loop of independent multiply-adds in registers. Instructions are counted on x86 only.
"""

import re

import numba
import numpy as np
from common import best_s, header, row
from speed import scene

from echofold import Canceller
from echofold.compiled import lanes
from echofold.echo.suppressor import network
from echofold.filters import kalman

CALLS = 20_000
PER_WEIGHT = 34  # multiply-adds: 16 for the gain, 10 for the covariance, 4 to predict, 4 to learn
compiled = numba.njit(fastmath={"contract"})


@compiled
def multiply_adds(cells):
    a, b, c = lanes.load(cells[0]), lanes.load(cells[1]), lanes.load(cells[2])
    d, e, f = lanes.load(cells[3]), lanes.load(cells[4]), lanes.load(cells[5])
    keep, add = lanes.real(lanes.load(cells[6])), lanes.load(cells[7])
    for _ in range(1000 * CALLS):
        a, b, c = a * keep + add, b * keep + add, c * keep + add
        d, e, f = d * keep + add, e * keep + add, f * keep + add
    lanes.store(cells[0], a + b + c + d + e + f)


@compiled
def filter_steps(f, mic):
    for _ in range(CALLS):
        kalman.settle(f)  # so that every weight learns from every frame
        kalman.step(f, mic, 1.0)


@compiled
def network_runs(s):
    for _ in range(CALLS):
        network.run(s.network, s.features, s.logits)


def vector_share(kernel):
    code = kernel.inspect_asm(kernel.signatures[0])
    kinds = re.findall(r"\bv?(?:fn?m(?:add|sub)\d*|mul|add|sub|div|sqrt)([ps])[sd]\b", code)
    return f"{kinds.count('p') / len(kinds):.0%}" if kinds else ""


def main():
    mic, ref, rate = scene(16000, 1, 1, 10)
    canceller = Canceller(rate)
    canceller.process(mic[: 4 * rate], ref[: 4 * rate])
    engine, cells = canceller._stream.engine, lanes.zeros((8,), lanes.COMPLEX)
    weights = sum(np.prod(shape) for shape in network.SHAPES.values())
    jobs = {
        "the limit": (multiply_adds, (cells,), 12 * 1000 * lanes.WIDTH),
        "the filter, with no frame skipped": (
            filter_steps,
            (engine.filter, engine.signals.mic_spectra),
            PER_WEIGHT * engine.filter.weights.size * lanes.WIDTH,
        ),
        "the suppressor's network": (network_runs, (engine.suppressor,), weights),
    }
    header("kernel", "µs a hop", "multiply-adds a ns", "arithmetic instructions that are vectors")
    for name, (kernel, arguments, count) in jobs.items():
        kernel(*arguments)
        call_s = best_s(lambda kernel=kernel, arguments=arguments: kernel(*arguments)) / CALLS
        row(name, 1e6 * call_s, count / call_s / 1e9, vector_share(kernel))


if __name__ == "__main__":
    main()
