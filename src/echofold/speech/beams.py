"""Fixed beams: the non-linearly constrained minimum variance (NLCMV) design of Lin et al. (2024).

At each frequency a beam h minimises the power of diffuse noise and of any soft nulls, with
hᴴg = 1 towards its target g and ‖h‖² ≤ M / ‖g‖², which bounds the gain of the microphones' hiss.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import ArrayLike
from scipy import fft

from echofold.audio.blocks import as_block, check_finite, whole_number
from echofold.audio.geometry import Array, Geometry, load_geometry
from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.scenes.ellipsoid import spiral
from echofold.scenes.sphere import Sphere

RATE = 16000
FRAME = 512
MOUTH = "mouth"
_HEAD_M, _SKIN_M = 0.075, 0.005
_NULL_WEIGHT = 30.0  # a soft null counts this many times the diffuse noise
# Mouths lie about this far from the geometry's. A heavier null gains little, and lets noise in.
_MOUTH_SPREAD_M, _MOUTH_PLACES, _MOUTH_WEIGHT = 0.02, 24, 10.0
_LOADINGS = (-7.0, 4.0)  # the bracket of the bisection, as powers of ten
_FIELD_DIRECTIONS = 400


@dataclass(frozen=True)
class Beams:
    """A beam's spectrum is `(weights * mics).sum(-1)`: the conjugate is already taken."""

    names: tuple[str, ...]  # degrees to the left of straight ahead, or "mouth"
    weights: Signal  # (beams, bins, mics), from 0 to 8 kHz
    coherence: Signal  # (bins, mics, mics), of the diffuse noise that they were designed against

    @property
    def hertz(self) -> Signal:
        return np.linspace(0, RATE / 2, self.weights.shape[1])


def design(
    array: Array = "glasses5",
    *,
    directions: int = 4,
    frame: int = FRAME,
    nulls_degrees: Sequence[float] = (),
    null_mouth: bool = False,
) -> Beams:
    """`directions` horizontal beams, the first straight ahead, then one at the mouth.

    With `null_mouth` the horizontal beams turn away from the wearer's voice. They then lie half a
    step to the left, since glasses can hardly tell straight ahead from the mouth.
    """
    geometry = load_geometry(array)
    steps = np.arange(whole_number("directions", directions, 1, 72)) + null_mouth / 2
    degrees = steps * 360 / directions
    head = head_of(geometry, fft.rfftfreq(whole_number("frame", frame, 16, 8192), 1 / RATE))
    noise = coherence = _coherence(head.far(spiral(_FIELD_DIRECTIONS)))
    if len(nulls_degrees):
        nulls = _coherence(head.far(horizontal(nulls_degrees)))
        noise = noise + _NULL_WEIGHT * len(nulls_degrees) * nulls
    wearer = _MOUTH_WEIGHT * _coherence(_mouths(head, geometry)) if null_mouth else 0
    weights = (
        nlcmv(head.far(horizontal(degrees)), noise + wearer, geometry.front),
        nlcmv(head.near([geometry.mouth]), noise, geometry.front),
    )
    names = (*(f"{angle:g}" for angle in degrees), MOUTH)
    return Beams(names, np.concatenate(weights), coherence)


def design_measured(
    array: Array, responses: Mapping[str, Signal], rate: int, *, frame: int = FRAME
) -> Beams:
    """A beam for each named response (taps, mics), against the geometry's diffuse noise."""
    geometry = load_geometry(array)
    if not responses:
        raise EchofoldError("beams need at least one measured response")
    targets = []
    for name, response in responses.items():
        taps = as_block(f"the response {name}", response)
        geometry.check(f"the response {name}", taps)
        check_finite(f"the response {name}", taps)
        if not taps[:, geometry.front].any():
            raise EchofoldError(f"the response {name} is silent at the front microphone")
        targets.append(fft.rfft(_direct(soxr.resample(taps, rate, RATE), frame), frame, axis=0).T)
    coherence = design(geometry, directions=1, frame=frame).coherence
    return Beams(tuple(responses), nlcmv(np.array(targets), coherence, geometry.front), coherence)


def nlcmv(targets: Signal, noise: Signal, front: int) -> Signal:
    """`targets` (beams, mics, bins) and `noise` (bins, mics, mics) give (beams, bins, mics)."""
    g = targets.transpose(0, 2, 1)
    # Unit gain is the target as the front microphone hears it, unless the head shades that one.
    typical = np.sqrt(np.mean(np.abs(g) ** 2, axis=2)) + 1e-20
    unit = np.maximum(np.abs(g[..., front]), typical) * np.exp(1j * np.angle(g[..., front]))
    g = g / unit[..., None]
    powers, modes = np.linalg.eigh(noise)
    along = np.einsum("fmk,bfm->bfk", modes.conj(), g)
    limit = g.shape[2] / np.maximum(np.sum(np.abs(g) ** 2, axis=2), 1e-20)

    def solve(exponent: Signal) -> Signal:
        h = along / (np.maximum(powers, 0) + 10 ** exponent[..., None])
        return h / np.maximum(np.sum(along.conj() * h, axis=2, keepdims=True).real, 1e-20)

    low, high = (np.full(limit.shape, bound) for bound in _LOADINGS)
    for _ in range(24):
        middle = (low + high) / 2
        noisy = np.sum(np.abs(solve(middle)) ** 2, axis=2) > limit
        low, high = np.where(noisy, middle, low), np.where(noisy, high, middle)
    return np.einsum("fmk,bfk->bfm", modes, solve(high)).conj().astype(np.complex64)


def pattern_db(beams: Beams, geometry: Geometry, degrees: ArrayLike) -> Signal:
    """(beams, directions, bins): the gain for distant sound, over the same sound with no head."""
    arriving = head_of(geometry, beams.hertz).far(horizontal(degrees))
    return 20 * np.log10(np.abs(np.einsum("bfm,dmf->bdf", beams.weights, arriving)) + 1e-9)


def head_of(geometry: Geometry, hertz: Signal) -> Sphere:
    """A head of the usual size, or as much of one as fits within the array."""
    nearest_m = np.linalg.norm([*geometry.mics, geometry.mouth], axis=1).min()
    return Sphere(float(np.clip(nearest_m - _SKIN_M, 0, _HEAD_M)), geometry.mics, hertz)


def horizontal(degrees: ArrayLike) -> Signal:
    turns = np.radians(degrees)
    return np.stack([np.cos(turns), np.sin(turns), np.zeros_like(turns)], axis=1)


def _mouths(head: Sphere, geometry: Geometry) -> Signal:
    """(places, mics, bins) of unit power: where a wearer's mouth may be."""
    places = geometry.mouth + _MOUTH_SPREAD_M * spiral(_MOUTH_PLACES)
    least_m = min(float(np.linalg.norm(geometry.mouth)), _HEAD_M + _SKIN_M)  # outside the head
    places *= np.maximum(least_m / np.linalg.norm(places, axis=1, keepdims=True), 1)
    heard = head.near(places)
    return heard / np.sqrt(np.mean(np.abs(heard) ** 2, axis=1, keepdims=True))


def _coherence(spectra: Signal) -> Signal:
    return np.einsum("smf,snf->fmn", spectra, spectra.conj(), optimize=True) / len(spectra)


def _direct(taps: Signal, frame: int) -> Signal:
    """The few milliseconds around the first arrival, without the room it was measured in."""
    envelope = np.abs(taps).max(1)
    onset, half = int(np.argmax(envelope > 0.3 * envelope.max())), frame // 8
    window = np.minimum(3 * np.hanning(2 * half), 1)[:, None]
    return np.pad(taps, ((half, half), (0, 0)))[onset : onset + 2 * half] * window
