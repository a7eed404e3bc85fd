"""The suppressor's work on one frame: features, network, one real gain per bin, comfort noise."""

import math
from typing import NamedTuple

import numpy as np

from echofold.audio.levels import Signal
from echofold.audio.stft import Stft
from echofold.compiled import lanes
from echofold.compiled.kernels import Scalars, kernel, scalars
from echofold.compiled.lanes import REAL, LaneArray, fill, least, load, store, total
from echofold.echo.suppressor import comfort, features, network
from echofold.echo.suppressor.comfort import Comfort
from echofold.echo.suppressor.features import BAND_GROUPS, BANDS, BINS, EDGES, Features
from echofold.echo.suppressor.network import Network, Weights
from echofold.echo.tracker import Tracker
from echofold.filters.kalman import Kalman

OVERSHOOT = 1.02  # lets a sigmoid reach a gain of exactly one
_TOP_BANDS = 6  # from 5.5 kHz: their mean gain serves everything above 8 kHz
_HOLD_HOPS = 60  # a room rings on after the filter's tail
_FILL_SPEAKING = 0.1  # of the comfort noise: a talker hides the gaps, and noise blurs the words
_FAINT = 1e-3  # an expected echo under this share of the background is no playback

# Barge-in: evidence builds up over frames, so that a burst of echo does not trigger it.
_STARTS_LOGIT = 6.5  # frames under this count against: a false alarm stops a reply, so be sure
_GOES_ON_LOGIT = 1.0
_SPEAKING_ON = 12.0
_SPEAKING_FULL = 40.0


class Suppressor(NamedTuple):
    features: Features
    network: Network
    comfort: Comfort
    strength: float
    logits: LaneArray  # (BAND_GROUPS,)
    bands: LaneArray  # (BAND_GROUPS + 1,): gains, and one for above 8 kHz
    flat_bands: Signal
    band_of_bin: Signal
    gains: LaneArray  # (groups,)
    flat_gains: Signal
    echo: LaneArray  # (groups,): the estimate's power, over all microphones
    now: Scalars


def new_suppressor(stft: Stft, mics: int, weights: Weights, strength: float) -> Suppressor:
    bands, gains = lanes.zeros((BAND_GROUPS + 1,), REAL), lanes.zeros(stft.bins.shape, REAL)
    bins = np.arange(min(len(stft.analysis) // 2 + 1, BINS))
    return Suppressor(
        features.new_features(),
        network.new_network(weights),
        comfort.new_comfort(stft, mics),
        strength,
        lanes.zeros((BAND_GROUPS,), REAL),
        bands,
        lanes.floats(bands),
        (np.searchsorted(EDGES, bins, "right") - 1).astype(np.uint8),
        gains,
        lanes.floats(gains),
        lanes.zeros(stft.bins.shape, REAL),
        scalars(hold=0, logit=0.0, evidence=0.0, speaking=False),
    )


@kernel
def suppress(
    s: Suppressor,
    tracker: Tracker,
    f: Kalman,
    mic: LaneArray,
    clean: LaneArray,
    filtered: bool,
    whole: bool,
) -> None:
    """Suppress `clean` (mics, groups) in place. `filtered` says whether the filter saw this frame.

    A frame that is not `whole` crosses an end of the recording, and gets the last gains.
    """
    now, groups = s.now[0], len(s.gains)
    if whole:
        features.measure(s.features, tracker, f, mic, clean, filtered)
        now.logit = network.run(s.network, s.features, s.logits)
        needed = _GOES_ON_LOGIT if now.speaking else _STARTS_LOGIT
        now.evidence += min(max(now.logit - needed, -3.0), 3.0)
        now.evidence = min(max(now.evidence, 0.0), _SPEAKING_FULL)
        now.speaking = now.evidence > (0.0 if now.speaking else _SPEAKING_ON)

    quiet = 1 / (1 + math.exp(min(now.logit + 2, 30.0)))
    expected = background = fill(0)
    for g in range(groups):
        echo = fill(0)
        for m in range(len(mic)):
            echo += lanes.power(load(f.echo[m, g])) * (1.0 * filtered)
            background += load(s.comfort.minimum[m, g])
        store(s.echo[g], echo)
        expected += echo + load(f.doubt[g])
    playing = filtered and total(expected) > _FAINT * total(background)
    now.hold = _HOLD_HOPS if playing else max(now.hold - 1, 0) * filtered
    if not (now.hold and s.strength):
        for g in range(groups):  # with no lock yet, what is heard under playback may be its echo
            store(s.gains[g], fill(1 if filtered else 1 - tracker.now[0].activity))
        if whole:
            comfort.follow(s.comfort, mic, s.echo, s.gains, quiet)
        return

    for g in range(BAND_GROUPS):
        gain = network.sigmoid(load(s.logits[g]))
        store(s.bands[g], least(gain / (gain + (1 - gain) * s.strength**2) * OVERSHOOT, 1))
    s.flat_bands[BANDS] = 0
    for band in range(BANDS - _TOP_BANDS, BANDS):
        s.flat_bands[BANDS] += s.flat_bands[band] / _TOP_BANDS
    for k in range(len(s.band_of_bin)):
        s.flat_gains[k] = s.flat_bands[s.band_of_bin[k]]
    for g in range(groups):
        gain = load(s.gains[g]) if g < BINS // lanes.WIDTH else fill(s.flat_bands[BANDS])
        for m in range(len(clean)):
            store(clean[m, g], load(clean[m, g]) * gain)
        gain *= load(f.kept[g])
        store(s.gains[g], gain * gain)
    if whole:
        comfort.follow(s.comfort, f.error, s.echo, s.gains, quiet)
    silent = 1 / (1 + math.exp(min(now.logit - _GOES_ON_LOGIT, 30.0)))
    if silent < 0.99:
        comfort.lower(s.comfort, (1 - silent) * min(s.strength, 1.0), clean)
    alone = (1 - now.speaking) * silent
    comfort.add(s.comfort, s.gains, _FILL_SPEAKING + (1 - _FILL_SPEAKING) * alone, clean)
