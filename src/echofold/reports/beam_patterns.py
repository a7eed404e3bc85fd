"""The gain of each beam by direction."""

from typing import TYPE_CHECKING

import numpy as np

from echofold.audio.geometry import Geometry
from echofold.reports import figures
from echofold.speech.beams import Beams, pattern_db

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HERTZ = (250, 1000, 2000, 4000)
_RANGE_DB = (-30, 10)
_COLUMNS = 5


def beam_patterns(beams: Beams, geometry: Geometry) -> "Figure":
    degrees = np.arange(0, 361, 2)
    gains = pattern_db(beams, geometry, degrees)
    columns, rows = min(len(gains), _COLUMNS), -(-len(gains) // _COLUMNS)
    title = f"{geometry.name}: gain in dB for distant sound in the horizontal plane"
    figure = figures.new_figure(title, (max(3 * columns, 7), 3.1 * rows + 0.9))
    for index, (name, gain) in enumerate(zip(beams.names, gains, strict=True)):
        axes = figure.add_subplot(rows, columns, index + 1, polar=True, theta_offset=np.pi / 2)
        for hertz in _HERTZ:
            line = gain[:, np.abs(beams.hertz - hertz).argmin()].clip(*_RANGE_DB)
            axes.plot(np.radians(degrees), line, label=f"{hertz} Hz")
        axes.set_title(f"beam {name}", parse_math=False)
        axes.set(ylim=_RANGE_DB, yticks=[-20, -10, 0])
        axes.set_xticks(np.radians([0, 90, 180, 270]), ["front", "left", "back", "right"])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(_HERTZ))
    return figure
