"""`echofold beams`."""

import itertools
from pathlib import Path
from typing import Annotated

import typer

from echofold.audio.outputs import check_outputs
from echofold.cli import speech_options
from echofold.cli.console import say
from echofold.errors import EchofoldError


def beams(
    mic: Annotated[
        Path | None, typer.Argument(metavar="MIC", help="A recording to beamform.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Its beams, one a channel, at 16 kHz.")
    ] = None,
    ref: Annotated[Path | None, typer.Option(help="Playback whose echo to cancel first.")] = None,
    array: speech_options.Array = "glasses5",
    directions: Annotated[int, typer.Option(help="Horizontal beams, evenly spaced.")] = 4,
    null: Annotated[
        list[float] | None,
        typer.Option(metavar="DEGREES", min=-360, max=360, help="A soft null, left of ahead."),
    ] = None,
    null_mouth: Annotated[
        bool, typer.Option("--null-mouth", help="Keep the wearer out of the horizontal beams.")
    ] = False,
    responses: speech_options.Responses = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the patterns to a .png, .svg or .pdf file.")
    ] = None,
) -> None:
    """Design an array's beams, and draw their patterns or apply them to a recording."""
    if (mic is None) != (output is None) or not (mic or plot) or (ref and not mic):
        raise EchofoldError("give --plot for the patterns, or a recording and --output, or both")
    if responses and (null or null_mouth):
        raise EchofoldError("nulls apply to beams from a geometry, not to --responses")
    check_outputs([output, plot], [mic, ref, Path(array)])

    import numpy as np

    from echofold.audio import files
    from echofold.audio.geometry import load_geometry
    from echofold.reports import figures
    from echofold.reports.beam_patterns import beam_patterns
    from echofold.speech.beamformer import Beamformer
    from echofold.speech.beams import RATE, design
    from echofold.speech.chain import cancelling_for
    from echofold.speech.recordings import cancelled

    geometry = load_geometry(array)
    if responses:
        designed = speech_options.measured_beams(responses, geometry)
    else:
        designed = design(
            geometry, directions=directions, nulls_degrees=null or (), null_mouth=null_mouth
        )
    if plot:
        figures.save(beam_patterns(designed, geometry), plot)
        say(f"Wrote {plot}.")
    if mic and output:
        files.check_writable(output)
        track, subtype, _ = files.read(mic)
        geometry.check(str(mic), track.read(0, 1000))
        track, played = track.resampled(RATE), files.read(ref).track if ref else None
        blocks = cancelled(track, played, cancelling_for(True, {}))
        former = Beamformer(designed)
        early, tail = former.latency, np.tile(track.silence, (former.latency, 1))
        with files.writer(output, RATE, len(designed.names), track.samples, subtype) as write:
            for block in itertools.chain(blocks, [tail]):
                write(former.process(block)[early:])
                early = max(early - len(block), 0)
        say(f"Wrote {output}, with the beams {', '.join(designed.names)}.")
