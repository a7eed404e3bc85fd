"""The manifold paper's scenes: a listener who turns, and a far talker on two close microphones."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft

from echofold.audio.levels import Signal, at_level, gain, rms
from echofold.errors import EchofoldError
from echofold.scenes import shoebox
from echofold.scenes.binaural import arrivals
from echofold.scenes.harmonics import turn_weights
from echofold.scenes.rooms import SOUND_M_PER_S, hear

VOLUME_M = (0.6, 0.6, 0.3)  # in which the head may be, about the room's centre
LEFT_OUT_M = 0.05  # about the centre, which is kept for testing
TEST_S = 0.21  # of the responses that make the test signals: longer than any filter's

_FAR_ROOM_M = (4.5, 3.6, 2.6)
_FAR_RT60_S = 0.125
_FAR_MICS_M = (1.4, 1.7, 1.2)  # their middle; they face along x
_FAR_SPACING_M = 0.05
_PLAYBACK_DB = -26
_MOVE_S = 0.01


class FarPlace(NamedTuple):
    azimuth_deg: float  # positive towards the left microphone, which is the first
    range_m: float = 1.0


@dataclass(frozen=True, eq=False)
class ListenerScene:
    ref: Signal  # (samples, speakers)
    echo: Signal  # (samples, ears)
    noise: Signal
    yaw: Signal  # (samples,), radians
    parts: Signal  # as `Listening.parts` gives them
    rate: int

    @property
    def mic(self) -> Signal:
        return self.echo + self.noise

    def responses(self, samples: Signal) -> Signal:
        """The truth at each of `samples`: (count, ears, speakers, taps)."""
        return np.tensordot(turn_weights(self.yaw[samples], len(self.parts) // 2), self.parts, 1)


def training_places(count: int, seed: int) -> Signal:
    """(count, 3) offsets from the room's centre, in metres."""
    drawn = np.random.default_rng(seed).uniform(-0.5, 0.5, (2 * count + 16, 3)) * VOLUME_M
    return drawn[np.linalg.norm(drawn, axis=1) >= LEFT_OUT_M][:count]


def training_yaws(count: int) -> Signal:
    """Radians. 180 of them are the paper's -179 to 179 degrees."""
    return (np.arange(count) + 0.5) * 2 * np.pi / count - np.pi


def far_end(dry: Signal, rate: int, places: list[FarPlace], mics: int = 2) -> Signal:
    """(samples, mics) of a talker (samples,) who spends an equal time at each place."""
    if not np.any(dry):
        raise EchofoldError("the far talker's speech is silent")
    taps = round(TEST_S * rate)
    reflection = shoebox.reflection_for(_FAR_ROOM_M, _FAR_RT60_S)
    across = ((mics - 1) / 2 - np.arange(mics))[:, None] * [0, _FAR_SPACING_M, 0]
    turns = np.arange(len(dry)) * len(places) // len(dry)
    fade = np.hanning(round(_MOVE_S * rate))
    heard = np.zeros((len(dry), mics))
    for turn, (azimuth_deg, range_m) in enumerate(places):
        angle = np.radians(azimuth_deg)
        mouth = _FAR_MICS_M + range_m * np.array([np.cos(angle), np.sin(angle), 0.2])
        responses = []
        for mic in _FAR_MICS_M + across:
            found = shoebox.images(
                _FAR_ROOM_M, mouth, mic, reflection=reflection, reach_m=TEST_S * SOUND_M_PER_S
            )
            ranges = np.linalg.norm(found.positions - mic, axis=1)
            responses.append(arrivals(ranges * rate / SOUND_M_PER_S, taps) @ (found.gains / ranges))
        there = np.convolve(turns == turn, fade / fade.sum())[len(fade) // 2 :][: len(dry)]
        heard += hear(dry * there, np.transpose(responses))
    return at_level(heard, gain(_PLAYBACK_DB)).astype(np.float32)


def listen(
    ref: Signal, parts: Signal, rate: int, yaw_deg: tuple[float, float], enr_db: float, seed: int
) -> ListenerScene:
    """The head turns evenly from one yaw to the other. Each ear has white noise `enr_db` down."""
    yaw = np.radians(np.linspace(*yaw_deg, len(ref)))
    size = fft.next_fast_len(len(ref) + parts.shape[-1], real=True)
    played, echo = fft.rfft(ref.T, size), np.zeros((parts.shape[1], len(ref)), np.float32)
    for part, weight in zip(parts, turn_weights(yaw, len(parts) // 2).T, strict=True):
        echo += weight * fft.irfft((fft.rfft(part, size) * played).sum(1), size)[:, : len(ref)]
    levels = np.array([rms(ear) for ear in echo]) * gain(-enr_db)
    noise = np.random.default_rng(seed).normal(0, levels, echo.T.shape).astype(np.float32)
    return ListenerScene(ref, np.ascontiguousarray(echo.T), noise, yaw, parts, rate)
