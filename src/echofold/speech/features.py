"""What the separator's network sees of each band: where its sound is from, and how loud it is.

None of it depends on the gain. Shape letters are those of `speech.frames`, and c for channels.
"""

import numpy as np

from echofold.audio.levels import Signal
from echofold.compiled.kernels import entry
from echofold.errors import EchofoldError
from echofold.speech.beams import MOUTH, Beams
from echofold.speech.frames import BANDS, BINS, EDGES

_LOADING = 0.02  # of the diffuse coherence, which bounds the whitening's gain
_LEVEL_KEEP = 0.995  # a frame: the running level forgets in about 3 s
_TINY = 1e-24


def basis_of(beams: Beams) -> Signal:
    """(f, c, m): the mouth's beam, the front's, the other beams, and the microphones whitened
    against diffuse noise, which brings out their small differences in the bass."""
    if not {MOUTH, "0"} <= set(beams.names):
        raise EchofoldError(f"a separator needs beams named {MOUTH} and 0, for straight ahead")
    first = [beams.names.index(MOUTH), beams.names.index("0")]
    order = first + [index for index in range(len(beams.names)) if index not in first]
    powers, modes = np.linalg.eigh(beams.coherence)
    scaled = modes / np.sqrt(powers + _LOADING * powers.mean(1, keepdims=True))[:, None]
    rows = [beams.weights[order].transpose(1, 0, 2), scaled @ modes.conj().mT]
    return np.concatenate(rows, axis=1)[:BINS].astype(np.complex64, order="C")


def feature_count(basis: Signal) -> int:
    _, channels, mics = basis.shape
    return mics**2 + channels - mics + 1


class Features:
    def __init__(self, basis: Signal) -> None:
        self._basis = basis
        self._level = np.zeros(2)  # a running sum of power, and of its weights

    def __call__(self, spectra: Signal) -> Signal:
        """(t, f, m) to (t, k, features)"""
        channels = np.ascontiguousarray(
            (spectra.transpose(1, 0, 2) @ self._basis.mT).swapaxes(0, 1)
        )
        features = np.zeros((len(spectra), BANDS, feature_count(self._basis)), np.float32)
        mics = spectra.shape[2]
        _ratios(channels, mics, EDGES, self._level, features)
        levels = features[..., mics**2 :]
        levels[..., :-1] = 0.5 * np.log(levels[..., :-1] + 1e-4) + 0.5
        levels[..., -1] = 0.4 * np.log(levels[..., -1] + 1e-9) + 1.5
        return features


@entry
def _ratios(channels: Signal, mics: int, edges: Signal, level: Signal, features: Signal) -> None:
    """Each band's whitened covariance and beam powers over its power, and that over the level."""
    beams, pairs = channels.shape[2] - mics, mics * mics
    for t in range(len(channels)):
        total = 0.0
        for k in range(len(edges) - 1):
            row = features[t, k]
            for f in range(edges[k], edges[k + 1]):
                z = channels[t, f]
                for i in range(mics):
                    for j in range(mics):
                        product = z[beams + i] * np.conj(z[beams + j])
                        row[i * mics + j] += product.real + product.imag  # Hermitian: all of it
                for beam in range(beams):
                    row[pairs + beam] += z[beam].real ** 2 + z[beam].imag ** 2
            band = row[: pairs : mics + 1].sum() / mics + _TINY
            for n in range(pairs + beams):
                row[n] /= band
            for i in range(mics):
                row[i * (mics + 1)] -= 1
            row[-1] = band / (edges[k + 1] - edges[k])
            total += row[-1] / (len(edges) - 1)
        level[0], level[1] = _LEVEL_KEEP * level[0] + total, _LEVEL_KEEP * level[1] + 1
        features[t, :, -1] *= level[1] / level[0]
