"""Passes a talker's frames only around their speech: a recogniser writes down any leakage."""

from collections import deque

from echofold.audio.levels import Signal

_OPENS, _CLOSES = 0.6, 0.3  # probabilities of speech
_SURE_FRAMES = 10  # in a row, to open; the separator reports even a short word for longer
_BEFORE_FRAMES = 20  # kept from before those, for a soft onset
_AFTER_FRAMES = 8  # in a row, to close


class Gate:
    def __init__(self) -> None:
        self.open = False
        self._held = deque[tuple[int, Signal]](maxlen=_SURE_FRAMES + _BEFORE_FRAMES)
        self._against = 0  # frames in a row that speak for a change
        self.frames = 0

    @property
    def decided(self) -> int:
        """No frame before this one is still to pass."""
        return self.frames - len(self._held)

    def step(self, frame: Signal, probability: float) -> list[tuple[int, Signal]]:
        """The frames that pass now, each with its number."""
        self._held.append((self.frames, frame))
        self.frames += 1
        against = probability < _CLOSES if self.open else probability > _OPENS
        self._against = self._against + 1 if against else 0
        if self._against == (_AFTER_FRAMES if self.open else _SURE_FRAMES):
            self.open, self._against = not self.open, 0
        if not self.open:
            return []
        passed = list(self._held)
        self._held.clear()
        return passed
