"""The steps of a filter that convolves by overlap-save, on the STFT's frames with no window."""

import numpy as np

from echofold.audio import stft as transform
from echofold.audio.levels import Signal
from echofold.audio.stft import Stft
from echofold.compiled.kernels import kernel
from echofold.compiled.lanes import LaneArray, load, store


@kernel
def analyse(stft: Stft, ref: Signal, spectra: LaneArray) -> None:
    """Set `spectra` (speakers, groups) to the DFT of the first frame of `ref`."""
    for speaker in range(len(spectra)):
        frame = stft.frames[speaker]
        for n in range(len(frame)):
            frame[n] = ref[n, speaker]
    transform.forward(stft, len(spectra))
    _fetch(stft, spectra)


@kernel
def errors(stft: Stft, rows: int, mic: Signal, out: Signal) -> None:
    """Turn the spectra of echo estimates into those of their errors against a block of `mic`.

    Row `r` belongs to microphone `r % mics`. The errors of the first rows go to `out`.
    """
    size, block, mics = len(stft.analysis), stft.hop, mic.shape[1]
    transform.inverse(stft, rows)
    for row in range(rows):
        frame, valid, m = stft.frames[row], stft.frames[row, size - block :], row % mics
        for n in range(block):
            valid[n] = mic[n, m] - valid[n] * np.float32(1 / size)
        for n in range(size - block):
            frame[n] = 0
        for n in range(block if row < mics else 0):
            out[n, m] = valid[n]
    transform.forward(stft, rows)


@kernel
def constrain(stft: Stft, weights: LaneArray, taps: int) -> None:
    """Cut each response of `weights` (rows, groups) to `taps`, so that none wraps around."""
    for row in range(len(weights)):
        for g in range(weights.shape[1]):
            transform.set_spectrum(stft, row, g, load(weights[row, g]) * (1 / len(stft.analysis)))
    transform.inverse(stft, len(weights))
    for row in range(len(weights)):
        late = stft.frames[row, taps:]
        for n in range(len(late)):
            late[n] = 0
    transform.forward(stft, len(weights))
    _fetch(stft, weights)


@kernel
def _fetch(stft: Stft, spectra: LaneArray) -> None:
    for row in range(len(spectra)):
        for g in range(spectra.shape[1]):
            store(spectra[row, g], transform.spectrum(stft, row, g))
