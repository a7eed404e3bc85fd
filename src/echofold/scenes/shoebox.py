"""Image sources of a rectangular room with a corner at the origin (Allen and Berkley, 1979)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from echofold.audio.levels import Signal
from echofold.scenes.rooms import SOUND_M_PER_S


class Images(NamedTuple):
    """The source itself comes first. Gains leave out the loss of 1 / distance."""

    positions: Signal  # (images, 3), metres
    gains: Signal  # (images,)
    mirrors: Signal  # (images, 3), ±1: a ray that travels along v left the source along v × this
    orders: Signal  # (images,), the walls met


def reflection_for(size_m: ArrayLike, rt60_s: float) -> float:
    """The pressure that every wall must reflect for this reverberation time, by Eyring."""
    mean_path_m = 2 / np.sum(1 / np.asarray(size_m))  # 4 × volume / surface
    return float(10 ** (-3 * mean_path_m / (SOUND_M_PER_S * rt60_s)))


def images(
    size_m: ArrayLike,
    source: ArrayLike,
    listener: ArrayLike,
    *,
    reflection: ArrayLike,
    reach_m: float,
    order: int | None = None,
) -> Images:
    """Every image within `reach_m` of `listener` that has met at most `order` walls.

    `reflection` is one pressure ratio, or (3, 2) of them: the near and far wall of each axis.
    """
    walls = np.broadcast_to(reflection, (3, 2))
    places, gains, cells, squares = [], [], [], []
    for length, at, ear, (near, far) in zip(
        *map(np.asarray, (size_m, source, listener)), walls, strict=True
    ):
        most = int(reach_m / length) + 1
        count = np.arange(2 * (most if order is None else min(most, order)) + 1)
        cell = (count + 1) // 2 * np.where(count % 2, 1, -1)  # 0, 1, -1, 2, -2...
        places.append(cell * length + np.where(cell % 2, length - at, at))
        gains.append(near ** np.abs(cell // 2) * far ** np.abs((cell + 1) // 2))
        cells.append(cell)
        squares.append((places[-1] - ear) ** 2)

    kept = _grid_sum(squares) <= reach_m**2
    if order is not None:
        kept &= _grid_sum([np.abs(cell) for cell in cells]) <= order
    chosen = np.nonzero(kept)

    def gathered(axes: list[Signal]) -> Signal:
        return np.stack([values[index] for values, index in zip(axes, chosen, strict=True)])

    return Images(
        gathered(places).T,
        gathered(gains).prod(0),
        gathered([(1 - 2 * (cell % 2)).astype(np.int8) for cell in cells]).T,
        gathered([np.abs(cell).astype(np.int16) for cell in cells]).sum(0),
    )


def _grid_sum(axes: list[Signal]) -> Signal:
    return np.add.outer(np.add.outer(axes[0], axes[1]), axes[2])
