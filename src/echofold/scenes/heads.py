"""Models of the head that the microphones sit on. No one of them is right, so training mixes them.

Each gives spectra (sources, mics, bins) at `HERTZ`, as `scenes.sphere` defines them.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from echofold.audio.levels import Signal
from echofold.scenes.ellipsoid import Ellipsoid
from echofold.scenes.rooms import SOUND_M_PER_S
from echofold.scenes.sphere import Sphere

RATE = 16000
TAPS = 96  # of a head's response
HERTZ = np.fft.rfftfreq(TAPS, 1 / RATE)
_CLEARANCE_M = 0.003  # between the skin and anything worn


class Head(Protocol):
    def far(self, directions: ArrayLike) -> Signal: ...

    def near(self, sources: ArrayLike) -> Signal: ...


def _none(rng: np.random.Generator, mics: Signal, worn: Signal) -> Head:
    return Sphere(0, mics, HERTZ)


def _sphere(rng: np.random.Generator, mics: Signal, worn: Signal) -> Head:
    return Sphere(_radius_m(rng, worn), mics, HERTZ)


def _ellipsoid(rng: np.random.Generator, mics: Signal, worn: Signal) -> Head:
    axes_m = rng.uniform([0.088, 0.068, 0.10], [0.102, 0.078, 0.125])
    room = np.linalg.norm(worn / (axes_m + _CLEARANCE_M), axis=1).min()
    return Ellipsoid(axes_m * min(room, 1), mics, HERTZ)


def _radius_m(rng: np.random.Generator, worn: Signal) -> float:
    largest = min(np.linalg.norm(worn, axis=1).min() - _CLEARANCE_M, 0.11)
    return float(max(largest, 0) * rng.uniform(0.85, 1))


class _Oval:
    """Each microphone lies beside a sphere of its own size and centre, over a pair of shoulders."""

    def __init__(self, rng: np.random.Generator, mics: Signal, worn: Signal) -> None:
        self._centres = mics * rng.uniform(-0.15, 0.3, (len(mics), 1))
        self._centres += rng.normal(0, 0.008, mics.shape)
        self._spheres = [
            Sphere(_radius_m(rng, worn - centre), [mic - centre], HERTZ)
            for mic, centre in zip(mics, self._centres, strict=True)
        ]
        below = mics * [1, 1, -1] - [0, 0, rng.uniform(0.25, 0.38)]
        self._mirrored = Sphere(0, below, HERTZ)
        self._shoulders = rng.uniform(0, 0.35) * np.minimum(HERTZ / 800, 1) / (1 + HERTZ / 6000)

    def far(self, directions: ArrayLike) -> Signal:
        ways = np.asarray(directions)
        heard = np.concatenate([sphere.far(ways) for sphere in self._spheres], axis=1)
        from_above = np.clip(0.5 + ways[:, 2], 0, 1)[:, None, None] * self._shoulders
        recentred = Sphere(0, self._centres, HERTZ).far(ways)
        return heard * recentred + from_above * self._mirrored.far(ways)

    def near(self, sources: ArrayLike) -> Signal:
        pairs = zip(self._spheres, self._centres, strict=True)
        heard = np.concatenate([sphere.near(sources - at) for sphere, at in pairs], axis=1)
        recentred = Sphere(0, self._centres, HERTZ).near(sources)
        return heard * recentred + self._shoulders * self._mirrored.near(sources)


class _Shadow:
    """A shelf filter and a detour by angle (Brown and Duda, 1998), with an irregular ripple."""

    def __init__(self, rng: np.random.Generator, mics: Signal, worn: Signal) -> None:
        self._free = Sphere(0, mics, HERTZ)
        normals = mics / np.linalg.norm(mics, axis=1, keepdims=True).clip(1e-6)
        self._normals = normals + rng.normal(0, 0.15, mics.shape)
        self._corner_hz = rng.uniform(700, 2000)
        self._darkest, self._brightest = rng.uniform(0.03, 0.4), rng.uniform(1.1, 2)
        self._detour_m = rng.uniform(0, 0.06)
        self._ripple = rng.normal(0, rng.uniform(0, 0.07), (3, len(mics), 6))

    def far(self, directions: ArrayLike) -> Signal:
        return self._free.far(directions) * self._shade(np.asarray(directions))

    def near(self, sources: ArrayLike) -> Signal:
        ways = sources / np.linalg.norm(sources, axis=1, keepdims=True)
        return self._free.near(sources) * self._shade(ways)

    def _shade(self, ways: Signal) -> Signal:
        facing = np.clip(ways @ self._normals.T, -1, 1)[..., None]
        treble = np.interp(facing, [-0.8, 0.9], [self._darkest, self._brightest])
        turn = 1j * HERTZ / self._corner_hz
        detour_s = self._detour_m * np.minimum(facing, 0) ** 2 / SOUND_M_PER_S
        echoes = np.exp(-2j * np.pi * np.arange(1, 13, 2)[:, None] * HERTZ / RATE) - 1
        ripple = 1 + np.einsum("sx,xme->sme", ways, self._ripple) @ echoes
        return (1 + treble * turn) / (1 + turn) * np.exp(-2j * np.pi * HERTZ * detour_s) * ripple


# Each is given the microphones (mics, 3) and all that must stay outside the head (points, 3).
HEADS: dict[str, Callable[[np.random.Generator, Signal, Signal], Head]] = {
    "none": _none,
    "sphere": _sphere,
    "oval": _Oval,
    "shadow": _Shadow,
    "ellipsoid": _ellipsoid,
}
# The ellipsoid stays out of training, so that it can show how a model meets an unknown head.
TRAINING_HEADS = ("none", "sphere", "sphere", "sphere", "oval", "oval", "shadow", "shadow")
