"""Stands in for the separator where each talker already has a channel: it only finds speech."""

import numpy as np

from echofold.audio.levels import SILENCE, Signal, gain
from echofold.extras import optional
from echofold.speech.frames import HOP
from echofold.speech.separator import Separated

_WINDOW, _CONTEXT = 2 * HOP, 64  # what Silero VAD reads at each step
_LEVEL, _MOST_GAIN = gain(-20), gain(30)  # it misses faint speech, so that is raised
_LEVEL_KEEP = 0.998  # a window: the level is held for about 15 s


class Detector:
    """Silero VAD on each channel. With one channel, nobody is `other`."""

    step_samples = 4 * _WINDOW
    latency = 0

    def __init__(self, channels: int) -> None:
        vad = optional("faster_whisper.vad", "transcribe", "transcribing")
        self._session = vad.get_vad_model().session
        self._memory = np.zeros((channels, 2, 1, 1, 128), np.float32)
        self._before = np.zeros((_CONTEXT, channels), np.float32)
        self._loudest = np.zeros(channels)

    def process(self, block: Signal) -> Separated:
        """Whole steps of (samples, channels)."""
        joined = np.concatenate([self._before, block])
        self._before = joined[-_CONTEXT:]
        windows = np.lib.stride_tricks.sliding_window_view(joined, _CONTEXT + _WINDOW, axis=0)
        windows = windows[::_WINDOW].copy()  # (windows, channels, samples)
        for window in windows:
            self._loudest = np.maximum(_LEVEL_KEEP * self._loudest, window.std(1))
            window *= np.minimum(_LEVEL / (self._loudest + SILENCE), _MOST_GAIN)[:, None]
        audio, speech = np.zeros((len(block), 2), "f"), np.zeros((len(block) // HOP, 2), "f")
        audio[:, : block.shape[1]] = block
        for channel, memory in enumerate(self._memory):
            inputs = {"input": windows[:, channel].copy(), "h": memory[0], "c": memory[1]}
            found, memory[0], memory[1] = self._session.run(None, inputs)
            # Held for a moment, as the separator's reports are.
            speech[:, channel] = np.repeat(found.ravel(), 2)
        return Separated(audio, speech)
