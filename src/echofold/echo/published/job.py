"""A whole recording through a published filter. Only the alignment looks ahead."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from echofold.audio.levels import Signal, ratio_db
from echofold.audio.ring import at_full_scale
from echofold.audio.tracks import Track, spans
from echofold.echo.job import Job, Progress, Summary
from echofold.echo.options import Options
from echofold.echo.published import reader
from echofold.echo.published.blocks import Blocks
from echofold.echo.published.placer import STEP_S, Placer
from echofold.echo.signals import mix_weights
from echofold.echo.stats import Place


class PublishedJob:
    """Like `Job`."""

    def __init__(
        self, mic: Track, ref: Track, options: Options, progress: Progress, step_s: float
    ) -> None:
        self._mic, self._ref, self._options = mic, ref.resampled(mic.rate), options
        self._filter, self._progress = options.new_filter(), progress
        self._placer = Placer(self._filter, options, -math.inf)
        self._step, self._energies, self._clipped = round(step_s * mic.rate), np.zeros(2), 0
        self._scout: Job | None = None
        self._second: Job | None = None
        self.taken = 0
        if options.delay_s is None:
            mixed = mic.mixed(mix_weights(mic.channels))
            self._scout = Job(mixed, self._ref, options.scout(), step_s=min(step_s, 2 * STEP_S))
        else:
            self._placer.delay = round(options.delay_s * mic.rate)

    def blocks(self) -> Iterator[Signal]:
        blocks, at = self._filtered(), 0
        if self._options.suppress:
            left = Track.of_blocks(blocks, self._mic.channels, self._mic.rate)
            second = self._options.second_stage()
            self._second = Job(self._mic.beside(left), self._ref, second, self._progress)
            blocks = self._second.blocks()
        for out in blocks:
            mic, at = self._mic.read(at, at + len(out)), at + len(out)
            self._energies += np.vdot(mic, mic), np.vdot(out, out)
            self._clipped += int(np.count_nonzero(at_full_scale(mic)))
            yield out

    @property
    def summary(self) -> Summary:
        rate, delay_ms = self._mic.rate, 1000 * (self._options.delay_s or 0)
        given = Summary(self._mic.samples / rate, True, delay_ms, 0.0, 0, 0.0, 0.0)
        return dataclasses.replace(
            self._scout.summary if self._scout else given,
            reduction_db=ratio_db(*self._energies),
            clipped_s=(self._clipped > 1) * self._clipped / rate,
        )

    def place(self) -> Place | None:
        delay, job = self._placer.delay or 0, self._second or self._scout
        return job.place() if job else Place(delay, delay, 0.0, False)

    def paths(self) -> tuple[float, Signal] | None:
        delay = self._placer.delay
        return None if delay is None else (delay, self._filter.responses())

    def _filtered(self) -> Iterator[Signal]:
        mic, speakers = self._mic, self._ref.channels
        blocks = Blocks(self._filter.process, self._filter.block, mic.channels, speakers)
        late = early = self._filter.block - 1 + self._filter.latency
        for played in self._aligned():
            start, self.taken = self.taken, self.taken + len(played)
            out = blocks.process(mic.read(start, self.taken), played)
            self._progress(self.taken / mic.samples)
            yield out[early:]
            early = max(early - len(out), 0)
        after = self._read(self.taken, late, 0.0) * 0  # or its echo would be missing from `mic`
        yield blocks.process(mic.read(self.taken, self.taken + late), after)[early:]

    def _aligned(self) -> Iterator[Signal]:
        if self._scout is None:
            steps = spans(0, self._mic.samples, self._step)
            yield from (self._read(start, stop - start, 0.0) for start, stop in steps)
            return
        for block in self._scout.blocks():
            yield self._read(self.taken, len(block), self._placer.update(self._scout.place()))

    def _read(self, start: int, count: int, drifted: float) -> Signal:
        out = np.zeros((count, self._ref.channels), np.float32)
        if self._placer.delay is not None and count:
            first, margin = start - self._placer.delay + drifted, reader.REACH + 1
            begin, end = math.floor(first) - margin, math.ceil(first + count - drifted) + margin
            source = self._scout.played(begin, end) if self._scout else self._ref.read(begin, end)
            # Before the start, a published filter assumes zeros.
            source = np.where(np.arange(begin, end) < 0, np.float32(0), source.T).copy("C")
            reader.read(source, -1, reader.SINCS, float(first - begin), 1 - drifted / count, out)
        return out
