"""Playback that waits for the microphone's clock."""

import threading
from collections import deque

import numpy as np

from echofold.audio.levels import Signal
from echofold.audio.resampler import Resampler

CAPACITY_S = 300


class Playback:
    """A bounded queue at the microphone's rate. One thread may `put` while another `take`s."""

    def __init__(self, rate: int, ref_rate: int, speakers: int) -> None:
        self.resampler = None if ref_rate == rate else Resampler(ref_rate, rate, speakers)
        self.delay = self.resampler.delay if self.resampler else 0  # samples
        self.queued = 0
        self.dropped = 0  # samples that did not fit
        self.underruns = 0  # times that the queue ran dry
        self.starved = True  # whether the last `take` was short
        self.paused = False
        self._capacity, self._speakers = CAPACITY_S * rate, speakers
        self._blocks: deque[Signal] = deque()
        self._putting = threading.Lock()  # held while resampling, so that `take` never waits for it
        self._lock = threading.Lock()

    def put(self, block: Signal, about_to_take: int = 0) -> None:
        with self._putting:
            if self.resampler:
                if self.starved and not self.queued:  # so that every reply has the same delay
                    self.resampler.reset()
                block = self.resampler.process(block)
            fits = block[: max(self._capacity + about_to_take - self.queued, 0)].copy()
            with self._lock:
                self.dropped += len(block) - len(fits)
                if len(fits):
                    self._blocks.append(fits)
                    self.queued += len(fits)

    def resume(self, skip: int) -> None:
        self.paused = False
        self.take(min(skip, self.queued))

    def take(self, samples: int) -> Signal:
        """The next `samples`, filled up with silence."""
        out, filled = np.zeros((samples, self._speakers), np.float32), 0
        with self._lock:
            while filled < samples and self._blocks and not self.paused:
                block = self._blocks.popleft()
                count = min(len(block), samples - filled)
                out[filled : filled + count] = block[:count]
                if count < len(block):
                    self._blocks.appendleft(block[count:])
                filled += count
            self.queued -= filled
            if samples and not self.paused:
                self.underruns += filled < samples and (filled > 0 or not self.starved)
                self.starved = filled < samples
        return out

    def clear(self) -> None:
        with self._putting, self._lock:
            self._blocks.clear()
            self.queued, self.starved = 0, True
