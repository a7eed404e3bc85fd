"""`echofold identify`."""

from pathlib import Path
from typing import Annotated

import typer

from echofold import defaults
from echofold.audio.outputs import check_outputs
from echofold.cli import inputs, shared
from echofold.cli.console import progress_bar, say


def identify(
    mic: shared.Mic,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="A .npz or .sofa file, or .wav for the last responses."
        ),
    ],
    ref: shared.Ref = None,
    taps: Annotated[
        int | None, typer.Option(help="Of each response. Default: the prior's, or 125 ms.")
    ] = None,
    method: shared.Method = defaults.IDENTIFY_METHOD,
    settings: shared.Settings = None,
    prior: shared.PriorFile = None,
    delay_s: shared.Delay = None,
    every_s: Annotated[
        float | None,
        typer.Option("--every", metavar="SECONDS", help="Between responses. Default: 0.1 or more."),
    ] = None,
    ref_channels: shared.RefChannels = None,
    mic_channels: shared.MicChannels = None,
    plot: shared.Plot = None,
) -> None:
    """Find the impulse responses from REF to MIC, over time."""
    from echofold.audio import responses
    from echofold.reports.figures import check_drawable

    inputs.check_pair(mic, ref, ref_channels)
    responses.check_writable(output)
    if plot:
        check_drawable(plot)
    check_outputs([output, plot], [mic, ref, prior])
    own = shared.parse_settings(settings)
    with progress_bar() as show:
        show("reading", 0)
        heard, played, _ = inputs.read_pair(mic, ref, (mic_channels, ref_channels))

        from echofold.paths.identification import follow, options_for

        layout = heard.rate, heard.channels, played.channels, played.rate
        options = options_for(layout, taps, method, prior, delay_s, own)
        found = follow(heard, played, options, every_s, progress=lambda at: show("identifying", at))
        responses.write(output, found)
        if plot:
            from echofold.reports.paths import draw_paths

            draw_paths(found, mic.name, plot)
    count, mics, speakers, taps = found.responses.shape
    when = "at the end" if output.suffix.lower() == ".wav" else f"at {count} times"
    say(f"Wrote {output}: {mics} × {speakers} responses of {taps} taps, {when}.")
