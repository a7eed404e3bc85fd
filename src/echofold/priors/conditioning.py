"""Brings responses (..., taps) to one rate, band and length."""

import numpy as np
import soxr
from scipy import fft

from echofold.audio.levels import Signal
from echofold.audio.responses import MOST_BYTES
from echofold.errors import EchofoldError

_RINGING = 256  # samples of silence at the end, so that the last tap is there


def conditioned(
    responses: Signal, rate: int, to_rate: int, taps: int | None, high_pass_hz: float = 0
) -> Signal:
    """The gain of each path stays as it is, in the band that is kept."""
    if rate != to_rate:
        responses = np.apply_along_axis(_resampled, -1, responses, rate, to_rate)
    responses = cut(responses, taps)
    if high_pass_hz:
        size = fft.next_fast_len(responses.shape[-1] + round(2 * to_rate / high_pass_hz), real=True)
        turn = 1j * fft.rfftfreq(size, 1 / to_rate)
        spectra = fft.rfft(responses, size)
        spectra *= high_pass(turn, high_pass_hz).astype(spectra.dtype)
        responses = fft.irfft(spectra, size)[..., : responses.shape[-1]]
    return responses


def high_pass(turn: Signal, corner_hz: float) -> Signal:
    """A second-order Butterworth filter, at `turn` = i × hertz."""
    return turn**2 / (turn**2 + 2**0.5 * corner_hz * turn + corner_hz**2)


def cut(responses: Signal, taps: int | None) -> Signal:
    """Shortened, or lengthened with zeros."""
    if taps is None or taps <= responses.shape[-1]:
        return responses[..., :taps]
    _check(responses, taps)
    return np.pad(responses, [(0, 0)] * (responses.ndim - 1) + [(0, taps - responses.shape[-1])])


def delayed(responses: Signal, samples: Signal) -> Signal:
    """Each of (count, ..., taps) behind its own number of zeros."""
    if not samples.any():
        return responses
    padded = cut(responses, responses.shape[-1] + int(samples.max()))
    return np.stack([np.roll(one, by, -1) for one, by in zip(padded, samples, strict=True)])


def _resampled(response: Signal, rate: int, to_rate: int) -> Signal:
    taps = -(-len(response) * to_rate // rate)
    return soxr.resample(np.pad(response, (0, _RINGING)), rate, to_rate)[:taps] * (rate / to_rate)


def _check(responses: Signal, taps: int) -> None:
    if (size := 4 * taps * responses[..., 0].size) > MOST_BYTES:
        raise EchofoldError(
            f"at {taps} taps the responses take {size >> 30} GiB, over {MOST_BYTES >> 30} GiB"
        )
