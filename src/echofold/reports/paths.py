"""Pictures of identified paths, and of how well crosstalk filters separate the ears."""

from pathlib import Path

import numpy as np

from echofold.audio.levels import Signal, decibels
from echofold.audio.responses import Responses
from echofold.reports import figures

_MOST_LINES = 16
_MOST_COLUMNS = 1000
_RANGE_DB = 60


def draw_paths(found: Responses, title: str, path: Path) -> None:
    """The last responses and their spectra; then all of them over time, and their change."""
    count, mics, speakers, taps = found.responses.shape
    times = np.arange(count) if found.times is None else found.times
    lags_ms = (found.starts[-1] + np.arange(taps)) * 1000 / found.rate
    figure = figures.new_figure(title, (12, 8))
    (waves, spectra), (history, change) = figure.subplots(2, 2)
    for m, s in list(np.ndindex(mics, speakers))[:_MOST_LINES]:
        last, style = found.responses[-1, m, s], {"linewidth": 0.7, "alpha": 0.8}
        waves.plot(lags_ms, last, label=f"mic {m + 1} from loudspeaker {s + 1}", **style)
        hertz = np.fft.rfftfreq(2 * taps, 1 / found.rate)[1:]
        spectra.semilogx(hertz, decibels(np.abs(np.fft.rfft(last, 2 * taps)[1:]) ** 2), **style)
    waves.set(title="the last responses", xlabel="ms after the reference")
    waves.legend(fontsize="small", loc="upper right")
    top_db = spectra.get_ylim()[1]
    spectra.set(title="their spectra", xlabel="Hz", ylabel="dB", xlim=(50, found.rate / 2))
    spectra.set_ylim(max(top_db - _RANGE_DB, spectra.get_ylim()[0]), top_db)

    power = np.einsum("kmst,kmst->kt", found.responses, found.responses)
    peaks = decibels(np.maximum.reduceat(power, range(0, taps, -(-taps // _MOST_COLUMNS)), 1))
    extent = (0, taps * 1000 / found.rate, 0, times[-1] or 1)
    scale = {"vmin": peaks.max() - _RANGE_DB, "vmax": peaks.max()}
    image = history.imshow(peaks, "magma", origin="lower", aspect="auto", extent=extent, **scale)
    history.set(title="all paths over time", xlabel="ms after the first tap", ylabel="seconds")
    figure.colorbar(image, ax=history, label="dB")

    def apart(others: Signal) -> Signal:
        pairs = zip(found.responses[:-1], others, strict=True)
        return decibels(np.array([np.sum((a - b) ** 2) for a, b in pairs]) / (power[-1].sum() or 1))

    change.plot(times[:-1], apart(found.responses[1:]), label="from the next")
    final = np.broadcast_to(found.responses[-1], found.responses[1:].shape)
    change.plot(times[:-1], apart(final), label="from the last")
    change.set(
        title="how far each estimate is", xlabel="seconds", ylabel="dB", ylim=(-_RANGE_DB, 10)
    )
    change.legend()
    figures.save(figure, path)


def draw_separation(hertz: Signal, separation_db: Signal, title: str, path: Path) -> None:
    figure = figures.new_figure(title, (8, 4.5))
    axes = figure.subplots()
    for name, values in zip(("left channel", "right channel"), separation_db, strict=True):
        axes.semilogx(hertz, values, marker="o", label=name)
    axes.set(xlabel="Hz", ylabel="channel separation, dB")
    axes.grid(which="both", alpha=0.3)
    axes.legend()
    figures.save(figure, path)
