"""Lines responses up on their direct sound, since each recording has its own bulk delay."""

import numpy as np
from scipy import fft

from echofold.audio.levels import Signal

_ONSET_SHARE = 0.25  # of the peak power: the direct sound need not be the strongest arrival
_DIRECT_S = 0.002  # either side of the onset
_LONGEST_LEAD_S = 0.008  # kept ahead of the direct sound
_FINE = 32  # steps a sample of the search, which a parabola then refines


def shifts(responses: Signal, rate: int) -> Signal:
    """The samples (count,) by which to advance each example so that the direct sounds meet.

    Delays between the paths of one example stay. The direct sound goes where the earliest was, or
    to 8 ms if that is sooner.
    """
    power = np.square(responses).sum((1, 2))
    onsets = np.argmax(power >= _ONSET_SHARE * power.max(1, keepdims=True), axis=1)
    lead = min(onsets.min(), round(_LONGEST_LEAD_S * rate))
    reach = max(round(_DIRECT_S * rate), 4)
    direct = fft.rfft(
        [_around(one, onset, reach) for one, onset in zip(responses, onsets, strict=True)],
        4 * reach,
    )
    turns = 2j * np.pi * fft.rfftfreq(4 * reach)
    lags = _lags(direct, direct[np.argmax(power.max(1))])
    lags = _lags(direct, np.mean(direct * np.exp(turns * lags[:, None, None, None]), axis=0))
    return onsets - lead + lags - np.median(lags)


def advanced(responses: Signal, samples: float) -> Signal:
    """(..., taps) made earlier by `samples`, which need not be whole."""
    taps = responses.shape[-1]
    size = fft.next_fast_len(2 * taps, real=True)
    spectrum = fft.rfft(responses, size) * np.exp(2j * np.pi * fft.rfftfreq(size) * samples)
    return fft.irfft(spectrum, size)[..., :taps].astype(np.float32)


def _around(responses: Signal, onset: int, reach: int) -> Signal:
    padded = np.pad(responses, [(0, 0), (0, 0), (reach, reach)])
    return padded[..., onset : onset + 2 * reach] * np.hanning(2 * reach) ** 0.5


def _lags(direct: Signal, template: Signal) -> Signal:
    """By how many samples each of (count, mics, speakers, bins) trails `template`."""
    size = 2 * (direct.shape[-1] - 1) * _FINE
    match = fft.irfft((direct * template.conj()).sum((1, 2)), size)
    best, rows = np.argmax(match, axis=1), np.arange(len(match))
    before, peak, after = (match[rows, (best + step) % size] for step in (-1, 0, 1))
    offset = 0.5 * (after - before) / np.maximum(2 * peak - before - after, 1e-30)
    return ((best + offset + size / 2) % size - size / 2) / _FINE
