"""Cancels a whole recording, with the stream's engine and the benefit of looking ahead."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from echofold.audio.levels import Signal, ratio_db
from echofold.audio.tracks import Track, spans
from echofold.echo import engine, stats
from echofold.echo.lineup import WANDER_S, Piece, line_up
from echofold.echo.options import Options
from echofold.echo.tracker import HUNT_HOPS, SEARCH_S

# The reference is handed over early, so that its echo is never ahead of it.
_AHEAD_S = WANDER_S + 0.05
_REHEARSE_HOPS = 500  # of playback, learned from before a piece is cancelled from its start
_MASKED_DB, _MASKED_WORTH = 13, 0.25  # where less is removed, other sound slows the learning
_REALIGN_HOPS = 40
STEP_S = 0.5
_LINING_UP_SHARE = 0.3  # of the work, for the progress bar

Progress = Callable[[float], None]


@dataclass(frozen=True)
class Summary:
    duration_s: float
    echo_found: bool
    delay_ms: float | None  # when first found; negative where the reference starts earlier
    drift_ppm: float | None
    realignments: int  # gaps and jumps after which the two tracks were lined up again
    reduction_db: float  # of the whole microphone signal, talker and noise included
    clipped_s: float


class Job:
    """One recording: run through `blocks`, then read `summary`. Memory is flat with length."""

    def __init__(
        self,
        mic: Track,
        ref: Track,
        options: Options,
        progress: Progress = lambda share: None,
        step_s: float = STEP_S,
    ) -> None:
        self._mic, self._ref, self._progress = mic, ref.resampled(mic.rate), progress
        self._engine = options.new_engine()
        self._run = engine.bind(self._engine)
        self._hop, self._ahead = self._engine.signals.stft.hop, round(_AHEAD_S * mic.rate)
        self._history = round((options.tail_s + SEARCH_S) * mic.rate)
        self._step, self._taps = round(step_s * mic.rate), options.setup.taps
        self._mics = options.mics
        self._piece, self.taken = Piece(0, 0, 0), 0  # samples that have been learned from
        self._first_delay: float | None = None
        self._drift_ppm: float | None = None
        self._realignments = self._clipped_hops = 0
        self._energies = np.zeros(2)

    def blocks(self) -> Iterator[Signal]:
        pieces = line_up(
            self._mic, self._ref, lambda share: self._progress(share * _LINING_UP_SHARE)
        )
        ends = [piece.start for piece in pieces[1:]] + [self._mic.samples]
        self._realignments = sum(piece.jumped for piece in pieces)
        for piece, end in zip(pieces, ends, strict=True):
            end = min(end, self._mic.samples)
            if piece.start < end:
                self._piece = piece
                self._prepare(piece, end)
                yield from self._perform(piece, end)

    @property
    def summary(self) -> Summary:
        found, rate = self._first_delay, self._mic.rate
        return Summary(
            duration_s=self._mic.samples / rate,
            echo_found=found is not None,
            delay_ms=None if found is None else 1000 * found / rate,
            drift_ppm=self._drift_ppm,
            realignments=self._realignments,
            reduction_db=ratio_db(*self._energies),
            clipped_s=self._clipped_hops * self._hop / rate,
        )

    def place(self) -> stats.Place | None:
        """Where the echo is after the last block, between the two recordings."""
        return stats.place(self._engine, self._piece.offset - self._ahead)

    def paths(self) -> tuple[float, Signal] | None:
        """The delay of tap 0 in samples, and the responses (mics, speakers, taps)."""
        return stats.paths(self._engine, self._taps, self._piece.offset - self._ahead)

    def played(self, start: int, stop: int) -> Signal:
        """Part of the reference, with the silence that it omits ahead of the present piece."""
        offset = self._piece.offset
        return self._played(self._piece, start + offset, stop + offset)

    def _prepare(self, piece: Piece, end: int) -> None:
        """Learn the path and the exact delay from the start of a piece."""
        tracker, clock = self._engine.tracker, self._engine.tracker.clock
        clock["delay"] = self._ahead / self._hop - tracker.now["arrival"]
        tracker.now["expecting"] = False  # that delay is not the prior's
        self._rehearse(piece, end, _REHEARSE_HOPS)
        if stats.is_locked(self._engine):
            # The filter took up some of the drift, so going back by the clock is not exact.
            drift = clock["drift"].copy()
            self._rehearse(piece, end, _REALIGN_HOPS, drift)

    def _rehearse(self, piece: Piece, end: int, hops: int, drift: Signal | None = None) -> None:
        """Run until the lock has seen `hops` of playback, and set the clock back."""
        now, clock = self._engine.tracker.now, self._engine.tracker.clock
        at = min(piece.start + piece.gap, end)
        clock["delay"] += clock["drift"] * (at - piece.start) / self._hop
        self._seek(piece, at)
        now["hunt"], now["tries"], now["agreed"] = HUNT_HOPS, 0, False
        learned = 0.0
        while at < end and learned < hops:
            played, stop = now["played"][0], min(at + round(STEP_S * self._mic.rate), end)
            mic, out = self._mic.read(at, stop), self._feed(piece, at, stop)
            heard, left = (float(np.vdot(audio, audio)) for audio in (mic, out))
            masked = drift is None and ratio_db(heard, left) < _MASKED_DB
            worth = stats.is_locked(self._engine) * (_MASKED_WORTH if masked else 1)
            learned += (now["played"][0] - played) * worth
            at = stop
        if stats.is_locked(self._engine):
            clock["drift"] = clock["drift"] if drift is None else drift
            clock["delay"] -= clock["drift"] * (at - piece.start + self._history) / self._hop
            now["unseen"] = 0

    def _perform(self, piece: Piece, end: int) -> Iterator[Signal]:
        late = engine.latency(self._engine)
        self._seek(piece, piece.start)
        self._feed(piece, piece.start, piece.start + late)
        clipped_before = int(self._engine.now["clipped_hops"][0])
        for start, stop in spans(piece.start, end, self._step):
            out = self._feed(piece, start + late, stop + late)
            self.taken = stop
            if place := self.place():
                self._drift_ppm = place.drift_ppm
                if self._first_delay is None:
                    self._first_delay = place.strongest
            self._energies += [
                np.vdot(audio, audio) for audio in (self._mic.read(start, stop), out)
            ]
            self._progress(_LINING_UP_SHARE + (1 - _LINING_UP_SHARE) * stop / self._mic.samples)
            yield out
        self._clipped_hops += int(self._engine.now["clipped_hops"][0]) - clipped_before

    def _seek(self, piece: Piece, to: int) -> None:
        """Fill the engine's memory with what comes before time `to`, and learn nothing from it."""
        engine.mark_start(self._engine, self._history)
        engine.mark_end(self._engine, self._history + self._mic.samples - to)
        self._engine.tracker.finder.now["stale"] = True
        self._feed(piece, to - self._history, to)

    def _feed(self, piece: Piece, start: int, stop: int) -> Signal:
        mic = np.ascontiguousarray(self._mic.read(start, stop))
        out = np.empty((len(mic), self._mics), np.float32)
        self._run(mic, self._played(piece, start + self._ahead, stop + self._ahead), out)
        return out

    def _played(self, piece: Piece, start: int, stop: int) -> Signal:
        """The reference as the loudspeakers played it between two times of the microphone."""
        paused, resumed = (
            min(max(time, start), stop) for time in (piece.start, piece.start + piece.gap)
        )
        before = self._ref.read(start - piece.offset + piece.gap, paused - piece.offset + piece.gap)
        after = self._ref.read(resumed - piece.offset, stop - piece.offset)
        return np.concatenate([before, np.tile(self._ref.silence, (resumed - paused, 1)), after])
