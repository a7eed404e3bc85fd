"""From the network's coarse shares to each talker's sound, through linear filters alone.

A recogniser suffers more from a mask's artefacts than from the noise that it removes, so masks
only steer. They are sharpened bin by bin against the directions heard in this room, which needs no
knowledge of the head and uses microphones that the network does not. An MVDR beam under that mask
is then refitted as a filter over all microphones and a few past frames (Wang et al., 2021), which
also undoes some reverberation.

Shape letters are those of `speech.frames`, with c for classes and n for taps × microphones.
"""

import torch
from torch import Tensor

from echofold.speech.frames import FRAME_S

_TAPS = 4
_ROUNDS = 3  # of expectation and maximisation
_MEMORY_S = 6.0  # of a talker's own speech
_LOADING = 1e-5
_TINY = 1e-30


class Refiner:
    def __init__(self, front: int) -> None:
        self._past: Tensor | None = None
        self._talkers = [_Talker(index, front) for index in range(2)]

    def __call__(self, spectra: Tensor, shares: Tensor, speech: Tensor) -> Tensor:
        """Microphones (t, f, m), shares (t, f, c) and speech (t, 2) to the talkers (t, f, 2)."""
        if self._past is None:
            self._past = spectra.new_zeros(_TAPS - 1, *spectra.shape[1:])
        joined = torch.cat([self._past, spectra]).transpose(0, 1)
        self._past = joined[:, len(spectra) :].transpose(0, 1)
        stacked = torch.cat([joined[:, at : at + len(spectra)] for at in range(_TAPS)][::-1], -1)
        heard = [
            talker(stacked, shares.transpose(0, 1), spoken > 0.5)
            for talker, spoken in zip(self._talkers, speech.T, strict=True)
        ]
        return torch.cat(heard, -1).transpose(0, 1)


class _Talker:
    """Learns only from the frames in which this talker speaks."""

    def __init__(self, index: int, front: int) -> None:
        self._index, self._front = index, front
        self._sums: dict[str, Tensor] = {}
        self._filter: Tensor | None = None

    def __call__(self, stacked: Tensor, shares: Tensor, spoken: Tensor) -> Tensor:
        """(f, t, n) to (f, t, 1)"""
        if spoken.any():
            self._learn(stacked[:, spoken], shares[:, spoken])
        if self._filter is None:
            return (stacked[..., self._front] * shares[..., self._index])[..., None]
        return stacked @ self._filter

    def _learn(self, stacked: Tensor, shares: Tensor) -> None:
        keep = 2.0 ** -(stacked.shape[1] * FRAME_S / _MEMORY_S)
        self._sums = {name: keep * value for name, value in self._sums.items()}
        now = stacked[..., : stacked.shape[2] // _TAPS]
        mask = self._sharpened(now, shares)[..., self._index, None]

        wanted = self._add("wanted", (now * mask).mH @ now)
        whole = self._add("whole", stacked.mH @ stacked)
        mics = now.shape[2]
        ratio = _solve(whole[:, :mics, :mics] - 0.999 * wanted, wanted)
        beam = ratio[..., self._front, None] / (_trace(ratio) + _TINY)  # Souden's MVDR
        self._filter = _solve(whole, self._add("cross", stacked.mH @ (mask * (now @ beam))))

    def _sharpened(self, now: Tensor, shares: Tensor) -> Tensor:
        """Posteriors (f, t, c) of a complex angular Gaussian mixture, with `shares` as priors."""
        bins, _, mics = now.shape
        ways = now / (torch.view_as_real(now).square().sum((-1, -2))[..., None] + _TINY).sqrt()
        outer = torch.view_as_real(ways[..., :, None] * ways[..., None, :].conj()).flatten(2)
        priors, posteriors = (shares + 1e-6).log(), shares.square()
        weights = posteriors / posteriors.sum(-1, keepdim=True)
        for _ in range(_ROUNDS):
            sums = weights.mT @ outer + self._sums.get("ways", 0)
            shapes = torch.view_as_complex(sums.view(bins, -1, mics, mics, 2))
            shapes = mics * shapes / (_trace(shapes) + _TINY) + 5 * _LOADING * torch.eye(mics)
            factors = torch.linalg.cholesky(shapes)
            inverses = torch.view_as_real(torch.cholesky_inverse(factors).contiguous()).flatten(2)
            distances = (outer @ inverses.mT).clamp(min=1 / mics)
            volumes = 2 * factors.diagonal(dim1=2, dim2=3).real.log().sum(-1)
            posteriors = (priors - mics * distances.log() - volumes[:, None]).softmax(-1)
            weights = posteriors / distances
        self._add("ways", weights.mT @ outer)
        return posteriors

    def _add(self, name: str, value: Tensor) -> Tensor:
        self._sums[name] = value + self._sums.get(name, 0)
        return self._sums[name]


def _trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1).real.sum(-1)[..., None, None]


def _solve(covariance: Tensor, given: Tensor) -> Tensor:
    size = covariance.shape[-1]
    scale = _trace(covariance) / size + _TINY
    return torch.linalg.solve(covariance / scale + _LOADING * torch.eye(size), given / scale)
