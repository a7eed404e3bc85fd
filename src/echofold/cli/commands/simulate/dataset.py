"""`echofold simulate dataset`."""

from pathlib import Path
from typing import Annotated

import typer

from echofold.audio.outputs import check_outputs
from echofold.cli import listener_options as options
from echofold.cli import shared
from echofold.cli.console import progress_bar, say
from echofold.errors import EchofoldError


def dataset(
    output: Annotated[Path, typer.Option("--output", "-o", help="The .safetensors file to write.")],
    places: Annotated[int, typer.Option(min=1, max=1_000_000)] = 637,
    azimuths: Annotated[int, typer.Option(min=1, max=3600, help="At each place.")] = 180,
    head: options.Head = None,
    room: options.Room = options.ROOM,
    rt60: options.Rt60 = options.RT60_S,
    speakers: options.Speakers = 2,
    spacing: options.Spacing = options.SPACING_M,
    order: options.Order = options.ORDER,
    rate: options.Rate = 16000,
    taps: options.Taps = 2000,
    seed: options.Seed = 0,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
) -> None:
    """Simulate binaural responses about a room's centre, for `echofold learn`."""
    from echofold.scenes.listener_sets import write_training_set

    if output.suffix.lower() != ".safetensors":
        raise EchofoldError(f"cannot write {output}: its name must end in .safetensors")
    check_outputs([output], [head])
    listening = options.listening(head, room, rt60, speakers, spacing, order, rate, taps)
    with progress_bar() as show:
        write_training_set(
            output,
            listening,
            places,
            azimuths,
            seed,
            jobs=jobs,
            cluster=cluster,
            progress=lambda share: show("simulating", share),
        )
    say(f"Wrote {places * azimuths} responses to {output}.")
