"""The past samples of the reference: the regressor of a filter in the time domain."""

import numpy as np

from echofold.audio.levels import Signal


class Past:
    def __init__(self, samples: int, channels: int) -> None:
        self.samples = np.zeros((samples, channels), np.float32)

    def before(self, block: Signal) -> Signal:
        """The past and then `block`, which becomes the past in its turn."""
        joined = np.concatenate([self.samples, block])
        self.samples = joined[len(block) :]
        return joined
