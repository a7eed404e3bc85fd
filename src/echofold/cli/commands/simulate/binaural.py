"""`echofold simulate binaural`."""

from pathlib import Path
from typing import Annotated

import typer

from echofold.audio.outputs import check_outputs
from echofold.cli import listener_options as options
from echofold.cli.console import say
from echofold.errors import EchofoldError


def binaural(
    output: Annotated[Path, typer.Option("--output", "-o", help="A .npz, .sofa or .wav file.")],
    yaw: Annotated[
        str, typer.Option(metavar="LIST", help="Degrees to the left, such as -30,0,30.")
    ] = "0",
    place: options.Place = "0,0,0",
    head: options.Head = None,
    room: options.Room = options.ROOM,
    rt60: options.Rt60 = options.RT60_S,
    speakers: options.Speakers = 2,
    spacing: options.Spacing = options.SPACING_M,
    order: options.Order = options.ORDER,
    rate: options.Rate = 16000,
    taps: options.Taps = 2000,
) -> None:
    """Simulate the responses from loudspeakers to the ears of a head in a room."""
    import numpy as np

    from echofold.audio import responses
    from echofold.scenes.harmonics import turn_weights

    responses.check_writable(output)
    check_outputs([output], [head])
    yaws = np.radians(options.numbers("--yaw", yaw))
    if len(yaws) > 1 and output.suffix.lower() == ".wav":
        raise EchofoldError(f"a WAV file holds one yaw, not {len(yaws)}; write .npz or .sofa")
    listening = options.listening(head, room, rt60, speakers, spacing, order, rate, taps)
    parts = listening.parts(np.array(options.numbers("--place", place, 3)))
    found = np.tensordot(turn_weights(yaws, listening.head.order), parts, 1)
    responses.write(output, responses.Responses(found, rate, np.zeros(len(yaws), int)))
    say(f"Wrote {output}.")
