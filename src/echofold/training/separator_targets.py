"""What the separator is trained towards. Shape letters are those of `speech.frames`."""

import numpy as np
from scipy import ndimage

from echofold.audio.levels import SILENCE, Signal
from echofold.speech.frames import EDGES, power

_SPEECH_FLOOR = 1e-3  # of a talker's loudest frame
_LATE, _HOLD = 3, 14  # frames: speech is reported a little late, and through short pauses
_WEIGHTS = (0.3, 3.0)  # of a band's quietest and loudest frames


def shares(front: Signal, talkers: Signal) -> Signal:
    """(t, k, 3): the share of self, other and the rest in each band, times a weight.

    `front` (t, f) is the front microphone and `talkers` (t, f, 2) their clean speech. Shares are
    of amplitude, so that a partner far under the wearer still counts.
    """
    parts = np.concatenate([talkers, (front - talkers.sum(2))[..., None]], axis=2)
    sizes = np.sqrt(np.add.reduceat(power(parts), EDGES[:-1], axis=1)) + 1e-15
    total = sizes.sum(2, keepdims=True)
    # Loud frames set a filter, but the wearer's are easy, so they get no more than the rest.
    hard = sizes[..., 1:].sum(2, keepdims=True)
    return sizes / total * np.sqrt(hard / hard.mean(0)).clip(*_WEIGHTS)


def speaking(talkers: Signal) -> Signal:
    """(t, 2), 0 or 1."""
    energy = power(talkers[:, 3:]).sum(1)
    loud = np.pad(energy > _SPEECH_FLOOR * energy.max(0) + SILENCE, ((_LATE, 0), (0, 0)))
    held = ndimage.maximum_filter1d(loud, _HOLD + 1, 0, mode="constant", origin=_HOLD // 2)
    return held[: len(energy)]
