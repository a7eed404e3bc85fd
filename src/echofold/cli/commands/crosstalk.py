"""`echofold crosstalk`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from echofold import defaults
from echofold.audio.outputs import check_outputs
from echofold.cli import shared
from echofold.cli.console import print_table, progress_bar, say
from echofold.errors import EchofoldError

_PEAK = 0.99


def crosstalk(
    paths: Annotated[
        Path, typer.Argument(metavar="PATHS", help="From `echofold identify`: left and right ear.")
    ],
    binaural: Annotated[
        Path | None, typer.Argument(metavar="BINAURAL", help="The audio meant for the two ears.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The audio for the loudspeakers.")
    ] = None,
    filters: Annotated[
        Path | None, typer.Option(help="Write the last filters to a .wav, .npz or .sofa file.")
    ] = None,
    last: Annotated[
        bool, typer.Option("--last", help="Use the last paths throughout: the listener sits still.")
    ] = False,
    regularisation: Annotated[
        float, typer.Option(help="Smaller separates better, and boosts more.")
    ] = defaults.CROSSTALK_REGULARISATION,
    truth: Annotated[
        Path | None, typer.Option(help="Measure the separation on these paths, not on PATHS.")
    ] = None,
    plot: shared.Plot = None,
    as_json: shared.Json = False,
) -> None:
    """Bring each channel of BINAURAL to one ear, through loudspeakers."""
    import numpy as np

    from echofold.audio import files, responses
    from echofold.audio.tracks import Track
    from echofold.paths.crosstalk import Crosstalk, render, separation
    from echofold.reports.figures import check_drawable
    from echofold.reports.paths import draw_separation

    if (binaural is None) != (output is None):
        raise EchofoldError("BINAURAL and --output go together")
    check_outputs([output, filters, plot], [paths, binaural, truth])
    checks = files.check_writable, responses.check_writable, check_drawable
    for path, check in zip((output, filters, plot), checks, strict=True):
        if path:
            check(path)
    found = responses.read(paths, speakers=2)
    rate, final = found.rate, found.responses[-1]
    canceller = Crosstalk(final, rate, regularisation=regularisation)
    designed, real = canceller.filters, responses.read(truth, final.shape[1]) if truth else found
    if (real.rate, real.responses.shape[1:3]) != (rate, final.shape[:2]):
        raise EchofoldError(f"{truth} must hold the same paths as {paths}, at {rate} Hz")

    if binaural and output:
        track = files.read(binaural).track
        if track.rate > rate:
            say(f"The paths reach {rate / 2000:g} kHz, so the output is resampled to {rate} Hz.")
        track = track.resampled(rate)
        followed = responses.Responses(final[None], rate, found.starts) if last else found
        with progress_bar() as show:
            show("filtering", 0)
            played = Track.of_blocks(render(canceller, followed, track), final.shape[1], rate)
        gain = _PEAK / max(_PEAK, *(np.abs(block).max() for block in played.blocks()))
        with files.writer(output, rate, played.channels, played.samples, "PCM_24") as write:
            for block in played.blocks():
                write(block * gain)
        lowered = f", {-20 * np.log10(gain):.1f} dB down so that it does not clip" * bool(gain < 1)
        say(f"Wrote {output}{lowered}.")
    if filters:
        responses.write(filters, responses.Responses(designed[None], rate, np.zeros(1, int)))

    hertz, apart_db = separation(real.responses[-1], designed, rate)
    title = "Separation, " + (
        "measured on the true paths" if truth else "predicted from the estimate"
    )
    if plot:
        draw_separation(hertz, apart_db, title, plot)
    if as_json:
        columns = zip(("hertz", "left_db", "right_db"), (hertz, *apart_db), strict=True)
        print(json.dumps({name: values.round(2).tolist() for name, values in columns}))
    else:
        say(f"{title}:")
        print_table(("Hz", "left dB", "right dB"), zip(map(round, hertz), *apart_db, strict=True))
