"""Image-source responses from directional loudspeakers to the ears of a head that may turn.

The defaults are the room of Hardenbicker, Hahn and Jax, as far as their paper describes it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, sparse

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.priors.conditioning import high_pass
from echofold.scenes import shoebox
from echofold.scenes.harmonics import HarmonicHead, degrees_and_orders, harmonics
from echofold.scenes.rooms import SOUND_M_PER_S

_SINC_REACH = 8  # samples either side of an arrival
_SINC_PHASES = 512
_SINC_BAND = 0.92  # of half the rate
_BASS_HZ = 70  # a small loudspeaker's second-order roll-off
_BEAMING_HZ = 800  # above this its cabinet casts a shadow
_BEHIND = 0.1  # the treble's pressure behind the cabinet, -20 dB
_MOST_IMAGES = 2_000_000
_IMAGES_AT_ONCE = 4096
_CLEARANCE_M = 0.1


@dataclass(frozen=True)
class Studio:
    """Loudspeakers in a row by the front wall, at the height of the room's centre and facing it."""

    size_m: tuple[float, float, float] = (5.0, 4.0, 2.8)
    rt60_s: float = 0.125
    speakers: int = 2
    spacing_m: float = 2.5  # from the leftmost, which is the first, to the rightmost
    from_wall_m: float = 0.35

    def __post_init__(self) -> None:
        length, width, _ = self.size_m
        if not (all(1 <= side <= 100 for side in self.size_m) and 0.01 <= self.rt60_s <= 10):
            raise EchofoldError(
                "a room's sides must be 1 to 100 m and its reverberation time 0.01 to 10 s, "
                f"not {self.size_m} m and {self.rt60_s} s"
            )
        if not (0 <= self.spacing_m < width and 0 < self.from_wall_m < length / 2):
            raise EchofoldError(
                f"loudspeakers {self.spacing_m} m apart and {self.from_wall_m} m from the front "
                f"wall do not fit a room {length} m long and {width} m wide"
            )

    @property
    def centre(self) -> Signal:
        return np.array(self.size_m) / 2

    @property
    def sources(self) -> Signal:
        """(speakers, 3), in metres."""
        across = np.linspace(0.5, -0.5, self.speakers) * self.spacing_m * (self.speakers > 1)
        ahead = self.centre[0] - self.from_wall_m
        return self.centre + [[ahead, left, 0] for left in across]


class Listening:
    """A head in a studio."""

    def __init__(self, studio: Studio, head: HarmonicHead, taps: int) -> None:
        self.studio, self.head, self.taps = studio, head, taps
        self._reach_m = SOUND_M_PER_S * taps / head.rate
        if (images := 4.2 * self._reach_m**3 / np.prod(studio.size_m)) > _MOST_IMAGES:
            raise EchofoldError(
                f"{taps} taps in this room need {images:.0f} image sources, and the limit is "
                f"{_MOST_IMAGES}; use fewer taps"
            )
        # The extra quarter holds the ringing of the loudspeaker, so that none wraps round.
        self._size = fft.next_fast_len(taps + head.coefficients.shape[2] + taps // 4, real=True)
        turn = 1j * fft.rfftfreq(self._size, 1 / head.rate)
        bass = high_pass(turn, _BASS_HZ)
        treble = turn / (turn + _BEAMING_HZ)
        self._bands = np.stack([bass * (1 - treble), bass * treble]).astype(np.complex64)
        self._ears = fft.rfft(head.coefficients, self._size)

    def parts(self, offset_m: Signal) -> Signal:
        """(2 × order + 1, ears, speakers, taps) for a head `offset_m` from the room's centre.

        The responses at a yaw are `turn_weights(yaw, order) @ parts`.
        """
        place, order = self.studio.centre + offset_m, self.head.order
        walls = np.r_[place, self.studio.size_m - place]
        if not min(*walls, *np.linalg.norm(self.studio.sources - place, axis=1)) >= _CLEARANCE_M:
            raise EchofoldError(
                f"a head at {np.round(place, 2)} m is outside the room, or within "
                f"{_CLEARANCE_M} m of a wall or a loudspeaker"
            )
        field = np.stack([self._field(source, place) for source in self.studio.sources], 1)
        out = np.zeros((2 * order + 1, self._ears.shape[1], *field.shape[1:]), np.complex64)
        for index, m in enumerate(degrees_and_orders(order)[1]):
            ears = self._ears[index, :, None]
            out[abs(m)] += ears * field[index]
            if m:  # turning mixes each cosine with its sine
                out[order + abs(m)] += ears * (field[index - 2 * m] * int(np.sign(m)))
        return np.ascontiguousarray(fft.irfft(out, self._size)[..., : self.taps])

    def _field(self, source: Signal, place: Signal) -> Signal:
        """The spectra (harmonics, bins) of the sound that arrives at `place`."""
        studio, rate = self.studio, self.head.rate
        reflection = shoebox.reflection_for(studio.size_m, studio.rt60_s)
        found = shoebox.images(
            studio.size_m, source, place, reflection=reflection, reach_m=self._reach_m
        )
        ranges = np.linalg.norm(found.positions - place, axis=1)
        ways = (found.positions - place) / ranges[:, None]
        axis = (studio.centre - source) / np.linalg.norm(studio.centre - source)
        beam = _BEHIND + (1 - _BEHIND) * ((1 - (ways * found.mirrors) @ axis) / 2) ** 2
        gains = (found.gains / ranges * [np.ones_like(beam), beam]).astype(np.float32)

        field = np.zeros((2, self._size, len(self._ears)), np.float32)
        for at in range(0, len(ranges), _IMAGES_AT_ONCE):
            some = slice(at, at + _IMAGES_AT_ONCE)
            pulses = arrivals(ranges[some] * rate / SOUND_M_PER_S, self._size)
            patterns = np.ascontiguousarray(harmonics(ways[some], self.head.order).T)
            for band, gain in zip(field, gains, strict=True):
                band += pulses @ (patterns * gain[some, None])
        return (fft.rfft(field.swapaxes(1, 2)) * self._bands[:, None]).sum(0)


def arrivals(delays: Signal, taps: int) -> sparse.csc_array:
    """(taps, arrivals): a band-limited pulse at each of `delays`, in samples."""
    whole, phase = np.divmod(np.rint(delays * _SINC_PHASES).astype(int), _SINC_PHASES)
    rows = whole[:, None] + _SINC_TAPS
    values = _SINCS[phase] * ((rows >= 0) & (rows < taps))
    starts = np.arange(len(delays) + 1) * len(_SINC_TAPS)
    return sparse.csc_array((values.ravel(), rows.ravel() % taps, starts), (taps, len(delays)))


_SINC_TAPS = np.arange(1 - _SINC_REACH, _SINC_REACH + 1)
_TIMES = _SINC_TAPS - np.arange(_SINC_PHASES)[:, None] / _SINC_PHASES
_SINCS = _SINC_BAND * np.sinc(_SINC_BAND * _TIMES) * np.cos(np.pi / 2 * _TIMES / _SINC_REACH) ** 2
_SINCS = _SINCS.astype(np.float32)
