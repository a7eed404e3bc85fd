"""One wearer in one room: the response from each place that sounds to each microphone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, signal
from scipy.spatial.transform import Rotation

from echofold.audio.geometry import Geometry
from echofold.audio.levels import Signal
from echofold.compiled.kernels import entry
from echofold.scenes import shoebox
from echofold.scenes.heads import HEADS, HERTZ, RATE, TAPS, TRAINING_HEADS
from echofold.scenes.rooms import SOUND_M_PER_S

ROOMS_M = ((5, 5, 2), (10, 10, 6))
RT60_S = (0.15, 0.75)
FRONT_DEGREES = 60  # partners stand within this of straight ahead, and bystanders outside it
_MOST_IMAGES = 25_000  # cuts a small live room's tail at about -30 dB
_AZIMUTHS, _HEIGHTS = 36, 11  # reflections come from the nearest of a grid of equal areas
_LEAD = TAPS // 3
_WALL_M = 0.3  # nobody stands nearer to one


@dataclass(frozen=True)
class Acoustics:
    """Responses are (taps, mics) at 16 kHz. A talker with two moves between them."""

    wearer: list[Signal]
    partner: list[Signal]
    bystanders: list[Signal]
    loudspeakers: list[Signal]
    noises: list[Signal]
    partner_degrees: float  # to the left of straight ahead
    bystander_degrees: list[float]
    rt60_s: float
    head: str


def draw_acoustics(
    rng: np.random.Generator, geometry: Geometry, heads: Sequence[str] = TRAINING_HEADS
) -> Acoustics:
    kind = str(rng.choice(heads))
    fit = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * [5, 12, 5], degrees=True)
    width, slip = rng.uniform(0.97, 1.05, 3), rng.normal(0, 0.002, 3)
    mics, loudspeakers = (
        fit.apply(np.array(points) * width + rng.uniform(-0.002, 0.002, (len(points), 3))) + slip
        for points in (geometry.mics, geometry.loudspeakers)
    )
    mouths = geometry.mouth + rng.uniform(-0.015, 0.015, 3) + rng.normal(0, 0.002, (2, 3))
    room = _Room(rng, kind, mics, np.concatenate([mics, loudspeakers, mouths]))

    moves = rng.random() < 0.4
    bearings = rng.uniform(-FRONT_DEGREES, FRONT_DEGREES) + np.array([0, rng.normal(0, 15)])
    bearings = bearings.clip(-FRONT_DEGREES, FRONT_DEGREES)[: 1 + moves]
    apart_m = rng.uniform(0.8, 2.2)
    aside = rng.uniform(FRONT_DEGREES, 360 - FRONT_DEGREES, rng.choice([1, 1, 1, 2]))
    return Acoustics(
        wearer=[room.response(mouth) for mouth in mouths[: 1 + moves]],
        partner=[room.talker(bearing, apart_m, rng.normal(0, 20)) for bearing in bearings],
        bystanders=[room.talker(at, rng.uniform(1, 3.5), rng.uniform(0, 360)) for at in aside],
        loudspeakers=[room.response(place, share=0.6) for place in loudspeakers],
        noises=[room.response(room.anywhere(), share=0.6) for _ in range(rng.integers(1, 5))],
        partner_degrees=float(bearings[0]),
        bystander_degrees=aside.tolist(),
        rt60_s=room.rt60_s,
        head=kind,
    )


class _Room:
    """Places are given from the head's centre, in the head's axes."""

    def __init__(self, rng: np.random.Generator, kind: str, mics: Signal, worn: Signal) -> None:
        self._rng, self._size = rng, rng.uniform(*ROOMS_M)
        self.rt60_s = rng.uniform(*RT60_S)
        self._walls = shoebox.reflection_for(self._size, self.rt60_s) ** rng.uniform(
            0.7, 1.3, (3, 2)
        )
        self._centre = rng.uniform([1.2, 1.2, 1.1], [*(self._size[:2] - 1.2), 1.65])
        turn = [rng.uniform(0, 360), rng.normal(0, 6), rng.normal(0, 3)]
        self._axes = Rotation.from_euler("ZYX", turn, degrees=True).as_matrix()
        self._head = HEADS[kind](rng.spawn(1)[0], mics, worn)  # so that rooms pair across heads
        self._converters = _converters(rng, len(mics))
        self._table = self._taps(self._head.far(_GRID))

    def anywhere(self) -> Signal:
        while True:
            offset = self._rng.uniform(_WALL_M, self._size - _WALL_M) - self._centre
            if np.linalg.norm(offset) > 1:
                return offset @ self._axes

    def talker(self, degrees: float, metres: float, turned_degrees: float) -> Signal:
        """Someone at a bearing, as far as the walls allow, and turned from facing the wearer."""
        bearing, gaze = np.radians([degrees, degrees + 180 + turned_degrees])
        place = np.array([np.cos(bearing), np.sin(bearing), 0]) * metres
        place[2] = self._rng.uniform(-0.35, 0.35)
        offset = self._axes @ place
        space = np.where(offset > 0, self._size - self._centre, self._centre) - _WALL_M / 2
        place /= max((np.abs(offset) / space).max(), 1)
        aim = max(self._rng.uniform(-0.3, 0.4), 0) * np.array([np.cos(gaze), np.sin(gaze), 0])
        return self.response(place, aim=aim)

    def response(self, place: Signal, *, aim: Signal | None = None, share: float = 1) -> Signal:
        """`aim` is a cardioid's axis, as long as it is strong. `share` shortens the tail."""
        crowded_m = (_MOST_IMAGES * self._size.prod() * 3 / (4 * np.pi)) ** (1 / 3)
        reach_m = share * min(SOUND_M_PER_S * 0.85 * self.rt60_s, crowded_m)
        source = self._centre + self._axes @ place
        found = shoebox.images(
            self._size, source, self._centre, reflection=self._walls, reach_m=reach_m
        )
        offsets = found.positions - self._centre
        ranges = np.sqrt(np.einsum("ix,ix->i", offsets, offsets))
        gains = found.gains / ranges
        if aim is not None:
            leaving = (offsets * found.mirrors) @ (self._axes @ aim) / ranges
            gains *= 1 - np.linalg.norm(aim) - leaving
        delays = np.rint(ranges * (RATE / SOUND_M_PER_S)).astype(np.int64)
        taps = np.zeros((delays.max() + TAPS, self._table.shape[2]), np.float32)
        taps[delays[0] : delays[0] + TAPS] = gains[0] * self._taps(self._head.near([place]))[0]
        cells = _cells(offsets[1:] @ self._axes, ranges[1:])
        _add_arrivals(taps, self._table, cells, delays[1:], gains[1:].astype(np.float32))
        return signal.sosfilt(_RUMBLE, taps, axis=0).astype(np.float32)

    def _taps(self, spectra: Signal) -> Signal:
        """(sources, mics, bins) to (sources, taps, mics)"""
        taps = fft.irfft(spectra * self._converters, TAPS).transpose(0, 2, 1)
        return np.ascontiguousarray(taps, np.float32)


def _converters(rng: np.random.Generator, mics: int) -> Signal:
    """(mics, bins): each microphone's own gain, tilt and phase, and the anti-alias filter."""
    spread = rng.random()
    db = rng.uniform(-2, 2, (mics, 1)) + rng.uniform(-1.5, 1.5, (mics, 1)) * HERTZ / HERTZ[-1]
    lag_s = rng.uniform(-1, 1, (mics, 1)) * 8e-6
    bass = rng.uniform(-0.04, 0.04, (mics, 1)) / (1 + 1j * HERTZ / 400)  # a degree or so
    error = db * np.log(10) / 20 - 2j * np.pi * HERTZ * lag_s + bass
    edge = np.sin(np.pi / 2 * np.minimum((HERTZ[-1] - HERTZ) / 500, 1)) ** 2
    return np.exp(spread * error - 2j * np.pi * HERTZ * _LEAD / RATE) * edge


def _grid() -> Signal:
    z = np.linspace(-1, 1, 2 * _HEIGHTS + 1)[1::2, None]
    around = np.sqrt(1 - z**2) * np.exp(2j * np.pi * np.arange(_AZIMUTHS) / _AZIMUTHS)
    return np.stack(np.broadcast_arrays(around.real, around.imag, z), axis=2).reshape(-1, 3)


def _cells(offsets: Signal, ranges: Signal) -> Signal:
    azimuth = np.rint(np.arctan2(offsets[:, 1], offsets[:, 0]) * (_AZIMUTHS / 2 / np.pi))
    height = np.minimum((offsets[:, 2] / ranges + 1) * (_HEIGHTS / 2), _HEIGHTS - 1)
    return height.astype(np.int64) * _AZIMUTHS + azimuth.astype(np.int64) % _AZIMUTHS


_GRID = _grid()
_RUMBLE = signal.butter(2, 50, "high", fs=RATE, output="sos")  # images in phase pile up at 0 Hz


@entry
def _add_arrivals(
    taps: Signal, table: Signal, cells: Signal, delays: Signal, gains: Signal
) -> None:
    """Add `table[cell]` (taps, mics) times each gain into `taps` at each delay."""
    flat, rows = taps.reshape(-1), table.reshape(len(table), -1)
    for image in range(len(cells)):
        out, row, gain = flat[delays[image] * taps.shape[1] :], rows[cells[image]], gains[image]
        for n in range(len(row)):
            out[n] += gain * row[n]
