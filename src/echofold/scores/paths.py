"""How far identified responses are from the true ones."""

import numpy as np

from echofold.audio.levels import SILENCE, Signal, energy
from echofold.audio.responses import Responses
from echofold.errors import EchofoldError


def system_distance(true: Signal, estimate: Signal) -> Signal:
    """The manifold paper's D in dB, of (..., mics, speakers, taps). Missing taps are zero."""
    if min(true.ndim, estimate.ndim) < 3 or true.shape[-3:-1] != estimate.shape[-3:-1]:
        raise EchofoldError(
            "both responses must be (..., mics, speakers, taps) for the same paths, "
            f"but they are {true.shape} and {estimate.shape}"
        )
    taps = min(true.shape[-1], estimate.shape[-1])
    if not (whole := energy(true)).all():
        raise EchofoldError("one of the true responses is silent")
    missed = energy(true[..., taps:]) + energy(estimate[..., taps:])
    error = energy(true[..., :taps] - estimate[..., :taps]) + missed
    return 10 * np.log10(np.mean(error / whole, axis=(-2, -1)) + SILENCE)


def distance_over_time(true: Responses, found: Responses) -> Signal:
    """For each of `found`, in absolute time, against the true responses nearest to its time."""
    if true.rate != found.rate:
        raise EchofoldError(f"the truth is at {true.rate} Hz, but the estimate at {found.rate} Hz")
    count = len(found.responses)
    nearest = np.arange(count) % len(true.responses)
    if true.times is not None:
        times = true.times[-1:].repeat(count) if found.times is None else found.times
        nearest = np.rint(np.interp(times, true.times, np.arange(len(true.times)))).astype(int)
    distances = np.empty(count)
    for index, own in enumerate(nearest):
        pair = true.responses[own], found.responses[index]
        # Once they no longer overlap, a longer gap changes nothing.
        later = np.clip(found.starts[index] - true.starts[own], -pair[1].shape[2], pair[0].shape[2])
        padding = ((0, 0), (0, 0), (max(-later, 0), 0)), ((0, 0), (0, 0), (max(later, 0), 0))
        distances[index] = system_distance(*map(np.pad, pair, padding))
    return distances
