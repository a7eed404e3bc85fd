"""Sound at points on or beside a rigid sphere at the origin (Duda and Martens, 1998).

Spectra follow the FFT's convention, in which a delay is exp(-iωt). Each is relative to what the
origin would hear with no sphere, so it holds neither the travel to the origin nor the loss on it.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import spherical_jn

from echofold.audio.levels import Signal
from echofold.scenes.rooms import SOUND_M_PER_S

_LOWEST_HZ = 5.0  # stands in for 0 Hz, where the series has only a limit
_SPARE_ORDERS = 26  # past k × radius; what a source 5 mm from the surface needs


class Sphere:
    """`points` (points, 3), in metres, heard at `hertz` (bins,). A radius of 0 is a free field."""

    def __init__(self, radius_m: float, points: ArrayLike, hertz: ArrayLike) -> None:
        self._points = np.asarray(points, float)
        self._k = 2 * np.pi * np.maximum(hertz, _LOWEST_HZ) / SOUND_M_PER_S
        ranges = np.linalg.norm(self._points, axis=1)
        if np.any(ranges < radius_m * (1 - 1e-9)):
            raise ValueError(f"a point lies inside the sphere of {radius_m} m")
        self._ways = self._points / np.maximum(ranges, 1e-12)[:, None]
        self._orders = int(self._k.max() * radius_m) + _SPARE_ORDERS if radius_m else 0
        self._modes = self._scattering(radius_m, ranges) if radius_m else None

    def far(self, directions: ArrayLike) -> Signal:
        """(directions, points, bins) for plane waves from the unit vectors `directions`."""
        ways = np.asarray(directions, float)
        lead_m = ways @ self._points.T
        free = np.exp(1j * lead_m[..., None] * self._k)
        if self._modes is None:
            return free
        incoming = 1j ** np.arange(self._orders)[:, None]
        return free + (self._legendre(ways) @ (self._modes * incoming)).transpose(1, 0, 2)

    def near(self, sources: ArrayLike) -> Signal:
        """(sources, points, bins) for point sources at `sources` (sources, 3), outside it."""
        sources = np.asarray(sources, float)
        ranges = np.linalg.norm(sources, axis=1)[:, None]
        paths = np.linalg.norm(sources[:, None] - self._points, axis=2)
        free = (ranges / paths)[..., None] * np.exp(-1j * (paths - ranges)[..., None] * self._k)
        if self._modes is None:
            return free
        kr = ranges * self._k
        with np.errstate(all="ignore"):
            incoming = _finite(_hankel(self._orders, kr) * -1j * kr * np.exp(1j * kr))
        legendre = self._legendre(sources / ranges)
        return free + np.einsum("psn,pnf,nsf->spf", legendre, self._modes, incoming)

    def _scattering(self, radius_m: float, ranges: Signal) -> Signal:
        """(points, orders, bins): what each order of an incoming wave scatters to each point."""
        n, ka = np.arange(self._orders)[:, None], self._k * radius_m
        with np.errstate(all="ignore"):
            bessel, hankel = spherical_jn(np.r_[n, n[-1:] + 1], ka), _hankel(self._orders + 1, ka)
            bessel_slope, hankel_slope = (n / ka * f[:-1] - f[1:] for f in (bessel, hankel))
            outgoing = _hankel(self._orders, ranges[:, None] * self._k).transpose(1, 0, 2)
            return _finite(-(2 * n + 1) * bessel_slope * (outgoing / hankel_slope))

    def _legendre(self, ways: Signal) -> Signal:
        """(points, ways, orders)"""
        return np.polynomial.legendre.legvander(self._ways @ ways.T, self._orders - 1)


def _hankel(orders: int, x: Signal) -> Signal:
    """Spherical, of the second kind: (orders, *x.shape). Its recurrence is stable upwards."""
    values = [1j * np.exp(-1j * x) / x]
    values.append(values[0] * (1 / x + 1j))
    for n in range(1, orders - 1):
        values.append((2 * n + 1) / x * values[n] - values[n - 1])
    return np.array(values)


def _finite(terms: Signal) -> Signal:
    """High orders overflow only at low frequencies, where they add nothing."""
    return np.where(np.isfinite(terms), terms, 0)
