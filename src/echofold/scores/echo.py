"""The papers' measures of a canceller. Audio is (samples, channels) or (samples,); all are in dB
but PESQ and STOI."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import soxr

from echofold.audio.blocks import as_block
from echofold.audio.levels import SILENCE, Signal, energy
from echofold.audio.tracks import Track, spans
from echofold.errors import EchofoldError
from echofold.extras import optional

SMOOTHING_S = 0.15
FRAME_S = 0.004
ACTIVE_DB = -25  # a frame counts if its echo is above this, relative to the mean
_PIECE_S = 20  # PESQ's reference code overruns its tables on long speech
_SHORTEST_S = 0.5

Audio = Signal | Track


class Curve(NamedTuple):
    times_s: Signal
    erle_db: Signal
    active: Signal


def erle_curve(echo: Audio, estimate: Audio, rate: int) -> Curve:
    """The manifold paper's ERLE over time: smoothed powers, and their ratio averaged over mics."""
    from scipy.signal import lfilter

    true, found = _pair(echo, estimate, rate)
    frame, powers = round(FRAME_S * rate), []
    for start, stop in spans(0, true.samples // frame * frame, 512 * frame):
        block = true.read(start, stop).astype(np.float64)
        both = np.stack([block, block - found.read(start, stop)], axis=1)
        powers.append(np.mean(both.reshape(-1, frame, 2, true.channels) ** 2, axis=1))
    if not np.any(power := np.concatenate(powers or [np.zeros((1, 2, 1))]), axis=(0, 2))[0]:
        raise EchofoldError("the true echo is silent, or shorter than a frame")
    keep = np.exp(-frame / rate / SMOOTHING_S)
    smooth = lfilter([1 - keep], [1, -keep], power, axis=0) + SILENCE
    level = power[:, 0].mean(1)
    return Curve(
        (np.arange(len(power)) + 1) * frame / rate,
        10 * np.log10(np.mean(smooth[:, 0] / smooth[:, 1], axis=1)),
        level > level.mean() * 10 ** (ACTIVE_DB / 10),
    )


def erle(echo: Audio, estimate: Audio, rate: int) -> float:
    """The median of `erle_curve` over the frames in which the echo is active."""
    curve = erle_curve(echo, estimate, rate)
    return float(np.median(curve.erle_db[curve.active]))


def utterance_erle(mic: Audio, out: Audio, rate: int = 16000) -> Signal:
    """The duplex paper's, per channel: the whole microphone over the whole output, talkers too."""
    before, after = (sum(energy(b.T) for b in track.blocks()) for track in _pair(mic, out, rate))
    return 10 * np.log10((before + SILENCE) / (after + SILENCE))


def sdr(talker: Audio, out: Audio, rate: int = 16000) -> Signal:
    """Per channel: the talker over everything else in the output."""
    true, found = _pair(talker, out, rate)
    rest = sum(energy((found.read(*at) - true.read(*at)).T) for at in spans(0, true.samples))
    return 10 * np.log10((sum(energy(b.T) for b in true.blocks()) + SILENCE) / (rest + SILENCE))


def pesq(talker: Audio, out: Audio, rate: int) -> Signal:
    """Per channel: wideband, or narrowband below 16 kHz. NaN where there is no speech to judge."""
    library, own = optional("pesq", "score", "PESQ"), 16000 if rate >= 16000 else 8000

    def one(true: Signal, found: Signal) -> float:
        pair = (soxr.resample(audio, rate, own) for audio in (true, found))
        mode, codes = "wb" if own == 16000 else "nb", library.PesqError.RETURN_VALUES
        value = library.pesq(own, *pair, mode, codes) if found.any() else 1.0
        return value if value > 0 else np.nan

    return _in_pieces(one, *_pair(talker, out, rate))


def stoi(talker: Audio, out: Audio, rate: int) -> Signal:
    """Per channel. NaN where there is no speech to judge."""
    library = optional("pystoi", "score", "STOI")

    def one(true: Signal, found: Signal) -> float:
        value = library.stoi(true, found, rate)
        return np.nan if value == 1e-5 else value  # its sign of too little speech

    return _in_pieces(one, *_pair(talker, out, rate))


def _in_pieces(measure: Callable[[Signal, Signal], float], true: Track, found: Track) -> Signal:
    """The mean over equal pieces of at most 20 s, leaving out those where the talker is silent."""
    pieces = -(-true.samples // (_PIECE_S * true.rate))
    sums = np.zeros((2, true.channels))
    for start, stop in spans(0, true.samples, -(-true.samples // pieces)):
        for c, pair in enumerate(
            zip(true.read(start, stop).T, found.read(start, stop).T, strict=True)
        ):
            if stop - start >= _SHORTEST_S * true.rate and np.ptp(pair[0]):
                value = measure(*pair)
                sums[:, c] += (value, 1) if np.isfinite(value) else 0
    return np.divide(sums[0], sums[1], out=np.full(true.channels, np.nan), where=sums[1] > 0)


def _pair(one: Audio, other: Audio, rate: int) -> tuple[Track, Track]:
    a, b = (
        audio if isinstance(audio, Track) else Track.of_array(as_block("audio", audio), rate)
        for audio in (one, other)
    )
    if (a.samples, a.channels) != (b.samples, b.channels) or not a.samples:
        raise EchofoldError(
            "a score compares audio of one shape, but these have "
            f"{a.samples} and {b.samples} samples, in {a.channels} and {b.channels} channels"
        )
    return a, b
