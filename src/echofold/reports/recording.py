"""The page about one recording: what it sounded like, what the canceller did, and what was said."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soundfile

from echofold.audio.levels import Signal, decibels
from echofold.audio.tracks import Track, resample, spans
from echofold.reports import before_after, figures
from echofold.reports.pages import Page
from echofold.transcripts.words import Word, turns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from echofold.echo.stats import Place

PLAYED_S = 1200  # of a longer recording, the players hold only so much: about 7 MB each
_PLAYER_RATE = 24000
_POINTS = 2000


class Course:
    """What a canceller did over time. Give `add` each block of its output, in order."""

    def __init__(self, mic: Track) -> None:
        self._mic, self._done = mic, 0
        self._every = max(mic.samples // _POINTS, 1)
        self.rows: list[list[float]] = []  # seconds, both energies, delay in ms, drift in ppm

    def add(self, out: Signal, place: "Place | None") -> None:
        start, rate = self._done, self._mic.rate
        self._done += len(out)
        mic = self._mic.read(start, self._done)
        if not self.rows or start >= len(self.rows) * self._every:
            self.rows.append([0.0] * 5)
        row = self.rows[-1]
        row[:3] = self._done / rate, row[1] + np.vdot(mic, mic), row[2] + np.vdot(out, out)
        row[3:] = (1000 * place.strongest / rate, place.drift_ppm) if place else (np.nan, np.nan)


def write(
    path: Path,
    title: str,
    before: Track,
    after: Track,
    course: Course | None = None,
    words: Sequence[Word] | None = None,
) -> None:
    page, duration_s = Page(title), before.samples / before.rate
    channels = f"{before.channels} channel{'s' * (before.channels != 1)}"
    page.text(f"{duration_s:.1f} s, {channels} at {before.rate} Hz.")
    page.heading("Listen")
    part = f", the first {PLAYED_S // 60} minutes" * (duration_s > PLAYED_S)
    first = ", channel 1" * (before.channels > 1)
    openings = [Track(t.read, min(t.samples, PLAYED_S * t.rate), t.rate) for t in (before, after)]
    peak = max(np.abs(block[:, 0]).max() for track in openings for block in track.blocks())
    for name, track in zip(("Before", "After"), openings, strict=True):
        page.player(_mp3(track, 0.7 / (peak or 1)), f"{name}{first}{part}")
    page.heading("Spectrograms")
    page.figure(before_after.draw(before, after, ""), "Before and after, on one scale")
    if course and course.rows:
        page.heading("The echo over time")
        page.figure(_draw(course), "Delay, drift and ERLE. A local talker lowers the ERLE.")
    if words is not None:
        page.heading("Transcript")
        said = [(turn[0], " ".join(word.text for word in turn)) for turn in turns(words)]
        rows = [(f"{word.start:.1f}", word.speaker, text) for word, text in said]
        page.table(("seconds", "speaker", "words"), rows) if rows else page.text("Nobody spoke.")
    page.save(path)


def _mp3(track: Track, gain: float) -> bytes:
    """Every browser plays it."""
    encoded, blocks = io.BytesIO(), (block[:, :1] * gain for block in track.blocks())
    with soundfile.SoundFile(encoded, "w", _PLAYER_RATE, 1, format="MP3") as file:
        for block in resample((b.astype(np.float32) for b in blocks), 1, track.rate, _PLAYER_RATE):
            for start, stop in spans(0, len(block)):
                file.write(block[start:stop])
    return encoded.getvalue()


def _draw(course: Course) -> "Figure":
    times, heard, left, delay_ms, drift_ppm = np.array(course.rows).T
    figure = figures.new_figure("", (11, 6))
    curves = {"delay, ms": delay_ms, "drift, ppm": drift_ppm}
    curves["ERLE, dB"] = decibels(heard) - decibels(left)
    for axes, (name, values) in zip(figure.subplots(3, sharex=True), curves.items(), strict=True):
        axes.plot(times, values, linewidth=1)
        axes.ticklabel_format(useOffset=False)
        axes.set(ylabel=name, xlim=(0, times[-1]))
        axes.grid(alpha=0.3)
    axes.set_xlabel("seconds")
    return figure
