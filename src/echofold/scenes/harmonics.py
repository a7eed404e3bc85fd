"""A head's responses in spherical harmonics, which give any direction and turn exactly.

Axes are SOFA's: x ahead, y to the left, z up. Yaw is counter-clockwise.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.scenes.sphere import Sphere

ORDER = 12  # k × radius of a head at 7.5 kHz
_RADIUS_M = 0.0875
_EAR_AZIMUTH = np.radians(100)  # ears sit a little behind the centre
_SPHERE_S = 0.006
_SMOOTHNESS = 1e-5  # of the fit's penalty, which decides only where no direction was measured


@dataclass(frozen=True, eq=False)
class HarmonicHead:
    coefficients: Signal  # (harmonics, ears, taps)
    rate: int

    @classmethod
    def fit(cls, ways: Signal, responses: Signal, rate: int, order: int = ORDER) -> "HarmonicHead":
        """From unit vectors (directions, 3) and their responses (directions, ears, taps).

        The result has unit energy in a diffuse field.
        """
        basis = harmonics(ways, order).astype(np.float64)
        if np.linalg.matrix_rank(basis[:4]) < min(4, len(basis)):
            raise EchofoldError("a head needs directions above or below one plane; these have none")
        degrees = degrees_and_orders(order)[0]
        penalty = np.diag(_SMOOTHNESS * len(ways) * (1 + degrees * (degrees + 1)))
        fitted = np.tensordot(np.linalg.solve(basis @ basis.T + penalty, basis), responses, 1)
        if not (energy := np.square(fitted).sum() / fitted.shape[1]):
            raise EchofoldError("the head's responses are all zero")
        return cls((fitted / np.sqrt(energy)).astype(np.float32), rate)

    @classmethod
    def sphere(cls, rate: int, order: int = ORDER) -> "HarmonicHead":
        """A rigid sphere with two ears, left first."""
        taps = 2 * round(_SPHERE_S * rate / 2)
        hertz = fft.rfftfreq(taps, 1 / rate)
        ears = [[np.cos(_EAR_AZIMUTH), side * np.sin(_EAR_AZIMUTH), 0] for side in (1, -1)]
        height = np.linspace(-1, 1, 16 * (order + 1) ** 2 + 1)[1::2]
        ways = unit_vectors(np.arange(len(height)) * np.pi * (3 - 5**0.5), np.arcsin(height))
        spectra = Sphere(_RADIUS_M, _RADIUS_M * np.array(ears), hertz).far(ways)
        roll_off = np.sin(np.pi / 2 * np.minimum((1 - 2 * hertz / rate) / 0.1, 1)) ** 2
        return cls.fit(ways, np.roll(fft.irfft(spectra * roll_off), taps // 3, -1), rate, order)

    @property
    def order(self) -> int:
        return round(len(self.coefficients) ** 0.5) - 1

    def responses(self, ways: Signal) -> Signal:
        """(directions, ears, taps) for unit vectors (directions, 3)."""
        return np.tensordot(harmonics(ways, self.order), self.coefficients, (0, 0))


def unit_vectors(azimuth: Signal, elevation: Signal) -> Signal:
    """(directions, 3), from radians."""
    level = np.cos(elevation)
    return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], -1)


def degrees_and_orders(order: int) -> tuple[Signal, Signal]:
    """n and m of each harmonic. A negative m is the sine that goes with the cosine of -m."""
    index = np.arange((order + 1) ** 2)
    degrees = np.sqrt(index).astype(int)
    return degrees, index - degrees * (degrees + 1)


def harmonics(ways: Signal, order: int) -> Signal:
    """Real, with a mean square of 1: (harmonics, directions).

    SciPy's are complex and ten times slower, and a room needs them for every image source.
    """
    x, y, z = np.asarray(ways, np.float32).T
    out = np.empty(((order + 1) ** 2, len(z)), np.float32)
    around = np.ones(len(z), np.complex64)  # (x + iy)ᵐ, scaled
    for m in range(order + 1):
        if m:
            around = around * (x + 1j * y) * (3 if m == 1 else 1 + 0.5 / m) ** 0.5
        before, height = np.zeros_like(z), np.ones_like(z)
        for n in range(m, order + 1):
            out[n * (n + 1) - m] = height * around.imag
            out[n * (n + 1) + m] = height * around.real
            ahead = ((4 * (n + 1) ** 2 - 1) / ((n + 1) ** 2 - m * m)) ** 0.5
            behind = ((n * n - m * m) / (4 * n * n - 1)) ** 0.5 if n else 0.0
            before, height = height, ahead * (z * height - behind * before)
    return out


def turn_weights(yaw: Signal, order: int) -> Signal:
    """(yaws, 2 × order + 1): 1, then the cosines and then the sines of 1 to `order` times yaw."""
    angles = np.multiply.outer(yaw, np.arange(1, order + 1))
    return np.column_stack([np.ones(len(yaw)), np.cos(angles), np.sin(angles)]).astype(np.float32)
