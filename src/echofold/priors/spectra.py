"""How the energy of responses is spread over delay and frequency, and which of it matters."""

import numpy as np
from scipy import fft

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError

FRAME_TAPS = 64
EMPHASES = ("flat", "speech")
_SPEECH_CORNER_HZ = 600  # the long-term spectrum of speech falls by 6 dB an octave or more above
_SPEECH_LOW_HZ = 80
_ROWS_AT_ONCE = 256


def cut(responses: Signal, frame_taps: int) -> Signal:
    """(..., taps) as (..., frames, frame_taps)."""
    padding = [(0, 0)] * (responses.ndim - 1) + [(0, -responses.shape[-1] % frame_taps)]
    padded = np.pad(responses, padding)
    return padded.reshape(*responses.shape[:-1], padded.shape[-1] // frame_taps, frame_taps)


def frames(responses: Signal, frame_taps: int = FRAME_TAPS) -> Signal:
    """(..., taps) cut into frames, each padded to twice its length: (..., frames, bins)."""
    return fft.rfft(cut(responses, frame_taps), 2 * frame_taps)


def power(rows: Signal, frame_taps: int = FRAME_TAPS) -> Signal:
    """The power in each of `frames`, summed over (rows, ...).

    The frames overlap under a window: hard cuts would leak the strong bands into the weak ones.
    """
    half, count = frame_taps // 2, -(-rows.shape[-1] // frame_taps)
    window = np.sin(np.pi * (np.arange(2 * frame_taps, dtype=np.float32) + 0.5) / (2 * frame_taps))
    ends = (frame_taps + half, (count + 2) * frame_taps - half - rows.shape[-1])
    total = np.zeros((*rows.shape[1:-1], count + 2, frame_taps + 1), np.float32)
    for at in range(0, len(rows), _ROWS_AT_ONCE):
        padded = np.pad(rows[at : at + _ROWS_AT_ONCE], [(0, 0)] * (rows.ndim - 1) + [ends])
        windows = np.lib.stride_tricks.sliding_window_view(padded, len(window), -1)
        total += np.square(np.abs(fft.rfft(windows[..., ::frame_taps, :] * window))).sum(0)
    total[..., 1, :] += total[..., 0, :]
    total[..., -2, :] += total[..., -1, :]
    return total[..., 1:-1, :]


def emphasised(responses: Signal, rate: int, emphasis: str, times: int = 1) -> Signal:
    """(..., taps) weighted `times` over by the spectrum of what will be played."""
    if emphasis not in EMPHASES:
        raise EchofoldError(f"emphasis must be one of {', '.join(EMPHASES)}, not {emphasis!r}")
    if emphasis == "flat":
        return responses
    taps = responses.shape[-1]
    hertz = (np.arange(taps) + 0.5) * rate / (2 * taps)
    weight = hertz / np.hypot(hertz, _SPEECH_LOW_HZ) / np.hypot(1, hertz / _SPEECH_CORNER_HZ)
    # The cosine transform keeps the weighting symmetric, and wraps no tail round to the start.
    spectrum = fft.dct(responses)
    spectrum *= (weight**times).astype(spectrum.dtype)
    return fft.idct(spectrum, overwrite_x=True)
