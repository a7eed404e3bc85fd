"""Captions on a thread of their own, so that the recogniser never holds up the sound card."""

import queue
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from echofold.audio.levels import Signal
from echofold.audio.tracks import Track
from echofold.errors import EchofoldError
from echofold.speech.listener import Listener
from echofold.transcripts.words import Word

_MOST_BEHIND_S = 120


@contextmanager
def captioning(
    listener: Listener, playback: Track, show: Callable[[list[Word]], None]
) -> Iterator[Callable[[Signal], None]]:
    """Gives a function that takes cancelled blocks at once. `show` is called as words settle.

    The thread takes all that has queued up in one go, so a slow machine calls the recogniser less
    often. A word's `emitted` is the audio that had arrived when it came out.
    """
    blocks: queue.SimpleQueue[Signal | None] = queue.SimpleQueue()
    arrived = heard = 0

    def give(words: list[Word]) -> None:
        if words:
            show([replace(word, emitted=arrived / playback.rate) for word in words])

    def work() -> None:
        nonlocal heard
        ended = False
        while not ended:
            waiting = [blocks.get(), *(blocks.get() for _ in range(blocks.qsize()))]
            ended = waiting[-1] is None
            if audio := [block for block in waiting if block is not None]:
                clean = np.concatenate(audio)
                give(listener.hear(clean, playback.read(heard, heard + len(clean))))
                heard += len(clean)
        give(listener.finish())

    def take(clean: Signal) -> None:
        nonlocal arrived
        if running.done():
            running.result()
        if arrived - heard > _MOST_BEHIND_S * playback.rate:
            raise EchofoldError(f"captions fell {_MOST_BEHIND_S} s behind; choose a smaller model")
        arrived += len(clean)
        blocks.put(clean)

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(work)
        try:
            yield take
        finally:
            blocks.put(None)
        running.result()
