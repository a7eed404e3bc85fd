"""Crosstalk cancellation: loudspeaker signals that bring each binaural channel to one ear alone."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from echofold.audio.blocks import as_block, check_finite, number, whole_number, wrong_channels
from echofold.audio.levels import SILENCE, Signal
from echofold.audio.responses import Responses
from echofold.audio.tracks import Track, spans
from echofold.defaults import CROSSTALK_REGULARISATION
from echofold.errors import EchofoldError
from echofold.filters.past import Past

_LENGTH = 4  # of a filter, in responses: an inverse rings for longer than a room does
_SHORTEST_S = 0.25
_BAND_HZ = (100.0, 0.45)  # outside it loudspeakers give little, the upper one a share of the rate
_OUTSIDE_BAND = 100.0  # times the regularisation
_FADE_S = 0.05
_USABLE_POWER = 0.25  # of the usual: a weaker estimate has not yet converged


class Crosstalk:
    """Turns binaural audio (samples, 2) into loudspeaker signals, `latency` samples late.

    Args:
        responses: from the loudspeakers to the left and the right ear, (2, speakers, taps).
        regularisation: relative to the paths' mean power. It limits the boost at any frequency to
            1 / (2 √regularisation), and a smaller one separates the ears better.
    """

    def __init__(
        self, responses: Signal, rate: int, *, regularisation: float = CROSSTALK_REGULARISATION
    ) -> None:
        self.rate = whole_number("rate", rate, 8000, 384000)
        self._regularisation = number("regularisation", regularisation, 1e-8, 10)
        first = _checked(responses)
        self._shape, power = first.shape, np.sum(first**2, (0, 1))
        self._arrival, self._level = int(power.argmax()), np.sqrt(power.sum() / 2)
        if not self._level:
            raise EchofoldError("the responses are silent")
        self.latency = fft.next_fast_len(
            max(_LENGTH * first.shape[2], round(_SHORTEST_S * rate)) // 2
        )
        self.filters = self._old = self._design(first)  # (speakers, 2, taps)
        self._past = Past(2 * self.latency - 1, 2)
        self._fade = self._faded = 1
        self._spectra = np.zeros((0, 0, 0, 0))  # of the filters and of what fades, at the last size

    def update(self, responses: Signal, fade_s: float = _FADE_S) -> None:
        """Fade over to filters for new responses, of the same shape and on the same time scale."""
        responses, fade_s = _checked(responses), number("fade_s", fade_s, 0, 86_400)
        if responses.shape != self._shape:
            raise EchofoldError(f"responses must stay {self._shape}, but are {responses.shape}")
        self._old = self._old + (self.filters - self._old) * min(self._faded / self._fade, 1)
        self.filters = self._design(responses)
        self._fade, self._faded = max(round(fade_s * self.rate), 1), 0
        self._spectra = self._spectra[..., :0]

    def process(self, binaural: Signal) -> Signal:
        """Float32 (samples, speakers). It may exceed full scale."""
        block = as_block("the binaural audio", binaural)
        if block.shape[1] != 2:
            raise wrong_channels("the binaural audio", block, "it needs one for each ear")
        check_finite("the binaural audio", block)
        window = self._past.before(block)
        size = 2 * fft.next_fast_len(-(-len(window) // 2), real=True)
        spectrum = fft.rfft(window.T, size)
        if self._spectra.shape[3] != spectrum.shape[1]:
            self._spectra = fft.rfft(np.stack([self.filters, self._old - self.filters]), size)

        def through(filters: Signal) -> Signal:
            played = fft.irfft((filters * spectrum).sum(1), size)
            return played[:, len(window) - len(block) : len(window)].T

        out = through(self._spectra[0])
        if self._faded < self._fade:
            left = np.maximum(1 - (self._faded + np.arange(len(block))) / self._fade, 0)
            out += through(self._spectra[1]) * left[:, None]
        self._faded += len(block)
        return out

    def _design(self, responses: Signal) -> Signal:
        """C = Hᴴ (H Hᴴ + β I)⁻¹ in each bin, centred in the filter. H is scaled to unit power."""
        size = 2 * self.latency
        paths = fft.rfft(responses / self._level, 2 * size)
        hertz = fft.rfftfreq(2 * size, 1 / self.rate)
        low, high = _BAND_HZ[0], _BAND_HZ[1] * self.rate
        outside = np.interp(hertz, [low / 2, low, high, self.rate / 2], [1, 0, 0, 1])
        beta = self._regularisation * _OUTSIDE_BAND**outside
        (left, both), (_, right) = np.einsum("esf,dsf->edf", paths, paths.conj())
        left, right = left.real + beta, right.real + beta
        inverse = np.array([[right, -both], [-both.conj(), left]]) / (left * right - abs(both) ** 2)
        filters = fft.irfft(np.einsum("esf,edf->sdf", paths.conj(), inverse))
        filters = np.roll(filters, self.latency + self._arrival, 2)[..., :size]
        edge = np.minimum(np.arange(size), np.arange(size)[::-1]) / (size / 8)
        return (filters * np.sin(np.pi / 2 * np.minimum(edge, 1)) ** 2).astype(np.float32)


def separation(responses: Signal, filters: Signal, rate: int) -> tuple[Signal, Signal]:
    """Third octaves in Hz, and (2, bands) in dB: each channel at its own ear over the other."""
    size = fft.next_fast_len(responses.shape[2] + filters.shape[2], real=True)
    heard = np.einsum("esf,sdf->edf", fft.rfft(responses, size), fft.rfft(filters, size))
    centres = 1000 * 2 ** (np.arange(-10, 14) / 3)
    centres = centres[centres * 2 ** (1 / 6) <= rate / 2]
    edges = np.rint(np.append(centres, centres[-1] * 2 ** (1 / 3)) * 2 ** (-1 / 6) * size / rate)
    power = np.add.reduceat(np.abs(heard) ** 2, edges.astype(int), 2)[..., :-1] + SILENCE
    return centres, 10 * np.log10(power[[0, 1], [0, 1]] / power[[1, 0], [0, 1]])


def render(crosstalk: Crosstalk, paths: Responses, binaural: Track) -> Iterator[Signal]:
    """Follow `paths` through their times. The result is as long as `binaural`, and in step."""
    power = np.einsum("kmst,kmst->k", paths.responses, paths.responses)
    usable = np.flatnonzero(power >= _USABLE_POWER * np.median(power))
    times = np.zeros(1) if paths.times is None else paths.times[usable]
    stops = np.rint(times * binaural.rate).clip(0, binaural.samples).astype(int)
    late, at = crosstalk.latency, 0
    if paths.times is not None:
        crosstalk.update(paths.responses[usable[0]], 0)
    crosstalk.process(binaural.read(0, late))
    for index, stop in [*zip(usable[1:], stops[1:], strict=False), (None, binaural.samples)]:
        if index is not None and stop > at:  # each estimate is in full use at its own time
            crosstalk.update(paths.responses[index], (stop - at) / binaural.rate)
        for start, end in spans(at, stop, 8 * late):
            yield crosstalk.process(binaural.read(start + late, end + late))
        at = stop


def _checked(responses: Signal) -> Signal:
    responses = np.asarray(responses, np.float64)
    if responses.ndim != 3 or len(responses) != 2 or responses.shape[1] < 2:
        raise EchofoldError(
            "crosstalk cancellation needs paths to two ears from two loudspeakers or more, "
            f"shaped (2, speakers, taps), not {responses.shape}"
        )
    if not (responses.size and np.isfinite(responses).all()):
        raise EchofoldError("the responses must be finite numbers")
    return responses
