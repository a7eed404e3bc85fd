"""Options of the commands that simulate a head in a room."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from echofold.errors import EchofoldError

if TYPE_CHECKING:
    from echofold.scenes.binaural import Listening

Head = Annotated[
    Path | None, typer.Option(help="A .sofa file of free-field responses. Default: a rigid sphere.")
]
Room = Annotated[str, typer.Option(metavar="X,Y,Z", help="Length, width and height in metres.")]
Rt60 = Annotated[float, typer.Option(metavar="SECONDS", help="The reverberation time, by Eyring.")]
Speakers = Annotated[int, typer.Option(min=1, max=16, help="In a row by the front wall.")]
Spacing = Annotated[float, typer.Option(metavar="METRES", help="Between the outer loudspeakers.")]
Order = Annotated[int, typer.Option(min=1, max=35, help="Of the head's spherical harmonics.")]
Rate = Annotated[int, typer.Option(min=8000, max=96000)]
Taps = Annotated[int, typer.Option(min=16, max=1 << 17, help="Of each response.")]
Place = Annotated[
    str, typer.Option(metavar="X,Y,Z", help="Metres ahead of, left of and above the room's centre.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32)]
ROOM, RT60_S, SPACING_M, ORDER = "5,4,2.8", 0.125, 2.5, 12


def numbers(option: str, text: str, count: int | None = None) -> list[float]:
    """A list with commas between."""
    try:
        values = [float(word) for word in text.split(",")]
    except ValueError:
        values = [math.nan]
    if not all(map(math.isfinite, values)) or count not in (None, len(values)):
        many = f"{count} numbers" if count else "numbers"
        raise EchofoldError(f"{option} takes {many} with commas between, not {text!r}")
    return values


def listening(
    head: Path | None,
    room: str,
    rt60_s: float,
    speakers: int,
    spacing_m: float,
    order: int,
    rate: int,
    taps: int,
) -> "Listening":
    from echofold.scenes.binaural import Listening, Studio
    from echofold.scenes.head_files import load_head

    length, width, height = numbers("--room", room, 3)
    studio = Studio((length, width, height), rt60_s, speakers, spacing_m)
    return Listening(studio, load_head(head, rate, order), taps)
