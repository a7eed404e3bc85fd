"""Refits the network's output as a linear filter over all microphones and a few past frames.

The network leaves artefacts that a recogniser never met. This multi-frame Wiener filter (Wang et
al., 2021) has none, undoes some reverberation, and uses microphones that the network does not.
Shape letters are those of `speech.network`, with s for the two talkers and n for taps × mics.
"""

import torch
from torch import Tensor

from echofold.speech.network import FRAME_S

_TAPS = 4
_MEMORY_S = 4.0  # of a talker's own speech
_LOADING = 1e-4
_LINEAR_SHARE = 0.5


class Refiner:
    def __init__(self) -> None:
        self._past: Tensor | None = None
        self._sums: list[Tensor | None] = [None, None]  # each (f, n, n + 1)

    def __call__(self, spectra: Tensor, talkers: Tensor, speech: Tensor) -> Tensor:
        """Microphones (t, f, m), talkers (t, f, s) and their speech (t, s) to talkers (t, f, s)."""
        if self._past is None:
            self._past = spectra.new_zeros(_TAPS - 1, *spectra.shape[1:])
        joined = torch.cat([self._past, spectra])
        self._past = joined[len(spectra) :]
        stacked = joined.unfold(0, _TAPS, 1).flatten(2).transpose(0, 1).contiguous()  # (f, t, n)
        refined = talkers.clone()
        for s, sums in enumerate(self._sums):
            spoken = speech[:, s] > 0.5
            if spoken.any():
                rows = torch.cat([stacked[:, spoken], talkers[spoken, :, s].T[..., None]], -1)
                keep = torch.exp(-spoken.sum() * FRAME_S / _MEMORY_S)
                sums = rows[..., :-1].mH @ rows + (0 if sums is None else keep * sums)
                self._sums[s] = sums
                linear = (stacked @ _solve(sums))[..., 0].T
                refined[..., s] += _LINEAR_SHARE * (linear - talkers[..., s])
        return refined


def _solve(sums: Tensor) -> Tensor:
    covariance, cross = sums[..., :-1].clone(), sums[..., -1:]
    diagonal = covariance.diagonal(dim1=1, dim2=2)
    diagonal += _LOADING * diagonal.real.mean(1, keepdim=True) + 1e-30
    return torch.linalg.solve(covariance, cross)
