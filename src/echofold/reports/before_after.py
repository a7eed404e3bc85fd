"""A picture of a recording before and after cancellation."""

from typing import TYPE_CHECKING

import numpy as np

from echofold.audio.levels import Signal, decibels
from echofold.audio.tracks import Track
from echofold.reports import figures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = 1200  # a long recording is sampled, so that the cost does not grow with it
_FRAME_S = 0.032
_RANGE_DB = 80


def draw(before: Track, after: Track, title: str) -> "Figure":
    """Two spectrograms on one scale, and both levels over time. Channels are averaged in power."""
    duration_s = before.samples / before.rate
    powers = {"before": _spectrogram(before), "after": _spectrogram(after)}
    top_db = decibels(powers["before"].max())
    figure = figures.new_figure(title)
    *pictures, levels = figure.subplots(3, 1, sharex=True)
    for axes, (name, power) in zip(pictures, powers.items(), strict=True):
        image = axes.imshow(
            decibels(power),
            "magma",
            origin="lower",
            aspect="auto",
            extent=(0, duration_s, 0, before.rate / 2000),
            vmin=top_db - _RANGE_DB,
            vmax=top_db,
        )
        axes.set(title=name, ylabel="kHz")
        levels.plot(
            np.linspace(0, duration_s, _COLUMNS), decibels(power.sum(0)), label=name, linewidth=1
        )
    figure.colorbar(image, ax=pictures, label="dBFS per bin")
    loudest_db = decibels(powers["before"].sum(0).max())
    levels.set(xlabel="seconds", ylabel="dBFS", ylim=(loudest_db - _RANGE_DB, loudest_db + 5))
    levels.legend(loc="lower right", ncols=2)
    return figure


def _spectrogram(track: Track) -> Signal:
    """(bins, _COLUMNS), scaled so that a column sums to the frame's power."""
    size = round(_FRAME_S * track.rate)
    window = np.hanning(size)[:, None]
    starts = np.linspace(0, track.samples, _COLUMNS).astype(int) - size // 2
    spectra = (np.fft.rfft(track.read(start, start + size) * window, axis=0) for start in starts)
    power = np.array([np.mean(np.abs(spectrum) ** 2, axis=1) for spectrum in spectra]).T
    return np.asarray(power * 2 / (size * np.sum(window**2)))
