"""Matplotlib figures, and their way into files."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from echofold.audio.outputs import whole
from echofold.errors import EchofoldError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".svg", ".pdf")


def check_drawable(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise EchofoldError(f"cannot draw {path}: its name must end in {', '.join(_SUFFIXES)}")


def new_figure(title: str = "", inches: tuple[float, float] = (11, 7)) -> "Figure":
    """`title` may be a user's text."""
    from matplotlib.figure import Figure

    figure = Figure(inches, layout="constrained")
    if title:
        figure.suptitle(title.encode(errors="replace").decode(), parse_math=False)
    return figure


def render(figure: "Figure", target: Path | BinaryIO) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a script that the font lacks
        figure.savefig(target, dpi=110)


def save(figure: "Figure", path: Path) -> None:
    check_drawable(path)
    with whole(path) as draft:
        render(figure, draft)
