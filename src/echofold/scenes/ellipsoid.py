"""Sound at points beside a rigid ellipsoid, by the method of fundamental solutions.

By reciprocity each point is made a source. Monopoles inside the body are then fitted so that no
air flows through its surface. Spectra are as `scenes.sphere` defines them.
"""

import numpy as np
from numpy.typing import ArrayLike

from echofold.audio.levels import Signal
from echofold.scenes.rooms import SOUND_M_PER_S

_MONOPOLES, _SURFACE_POINTS = 240, 640  # enough for a head up to about 7 kHz
_DEPTH = 0.6  # of the monopoles, as a share of the way from the centre to the surface
_UNDER_EACH_POINT = (1.0, 0.9, 0.75)  # more monopoles, on the line from the centre to its image
_LOADING = 1e-9
_FAR_M = 1000.0


class Ellipsoid:
    """Semi-axes `axes_m` (3,) and `points` (points, 3), heard at `hertz` (bins,)."""

    def __init__(self, axes_m: ArrayLike, points: ArrayLike, hertz: ArrayLike) -> None:
        axes, self._points = np.asarray(axes_m), np.asarray(points, float)
        self._k = 2 * np.pi * np.asarray(hertz) / SOUND_M_PER_S
        scaled = self._points / axes
        heights = np.linalg.norm(scaled, axis=1, keepdims=True)
        images = [scaled / heights**2 * share for share in _UNDER_EACH_POINT]
        self._poles = np.concatenate([_DEPTH * spiral(_MONOPOLES), *images]) * axes

        patches = (scaled / heights)[:, None] + 0.2 * spiral(24)  # the field is sharp there
        unit = np.concatenate([spiral(_SURFACE_POINTS), patches.reshape(-1, 3)])
        unit /= np.linalg.norm(unit, axis=1, keepdims=True)
        offsets = (unit * axes)[:, None] - np.concatenate([self._poles, self._points])
        paths = np.linalg.norm(offsets, axis=2)
        slant = np.einsum("spx,sx->sp", offsets, unit / axes) / paths**3
        strengths = []
        for k in self._k:
            flows = (1 + 1j * k * paths) * np.exp(-1j * k * paths) * slant
            fitted, given = np.split(flows, [len(self._poles)], axis=1)
            normal = fitted.conj().T @ fitted
            normal += _LOADING * np.diag(normal.diagonal())
            strengths.append(np.linalg.solve(normal, -fitted.conj().T @ given))
        self._strengths = np.array(strengths)  # (bins, poles, points)

    def far(self, directions: ArrayLike) -> Signal:
        return self.near(_FAR_M * np.asarray(directions))

    def near(self, sources: ArrayLike) -> Signal:
        sources = np.asarray(sources, float)
        ranges = np.linalg.norm(sources, axis=1)[:, None]

        def heard(places: Signal) -> Signal:
            paths = np.linalg.norm(sources[:, None] - places, axis=2)
            return ranges / paths * np.exp(-1j * self._k[:, None, None] * (paths - ranges))

        return (heard(self._points) + heard(self._poles) @ self._strengths).transpose(1, 2, 0)


def spiral(count: int) -> Signal:
    """(count, 3), spread evenly over the unit sphere."""
    z = np.linspace(-1, 1, 2 * count + 1)[1::2]
    around = np.sqrt(1 - z**2) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * np.arange(count))
    return np.stack([around.real, around.imag, z], axis=1)
