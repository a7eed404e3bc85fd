"""What the chain asks of a pretrained recogniser."""

from collections.abc import Sequence
from typing import Protocol

from echofold.audio.levels import Signal
from echofold.scenes.utterance import Timed

LONGEST_S = 30  # of the audio in one call


class Recogniser(Protocol):
    def __call__(self, audio: Signal, said: Sequence[Timed] = ()) -> list[Timed]:
        """The words in `audio` (samples,) at 16 kHz that follow those already `said` in it."""
