"""`echofold cancel`."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from echofold import defaults
from echofold.cli import inputs, shared
from echofold.cli.console import progress_bar
from echofold.errors import EchofoldError

_FOR_ONE_FILE = "one is needed for --plot, --report, --save-prior"


def cancel(
    mic: Annotated[
        Path,
        typer.Argument(metavar="MIC", help="What the microphones heard; or a folder or manifest."),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="A .wav, .flac, .ogg, .opus or .mp3 file; or a folder."
        ),
    ],
    ref: shared.Ref = None,
    linear: shared.Linear = False,
    strength: shared.Strength = defaults.STRENGTH,
    tail_s: shared.Tail = defaults.TAIL_S,
    weights: shared.Weights = None,
    method: shared.Method = defaults.METHOD,
    settings: shared.Settings = None,
    prior: shared.PriorFile = None,
    delay_s: shared.Delay = None,
    ref_channels: shared.RefChannels = None,
    mic_channels: shared.MicChannels = None,
    raw: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT:RATE:CHANNELS",
            help="Stream raw PCM, such as s16le:16000:2, from and to files, pipes or -.",
        ),
    ] = None,
    raw_ref: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT:RATE:CHANNELS", help="The layout of REF, where it differs from --raw."
        ),
    ] = None,
    save_prior: shared.SavePrior = None,
    plot: shared.Plot = None,
    page: shared.Report = None,
    as_json: shared.Json = False,
    suffix: Annotated[
        str, typer.Option("--format", help="Of the outputs in a folder, such as flac.")
    ] = "wav",
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
) -> None:
    """Remove the echo of REF from MIC."""
    from echofold.cli import cancelling
    from echofold.jobs.corpus import is_corpus

    options: dict[str, Any] = {"method": method, "suppress": not linear, "tail_s": tail_s}
    options |= {"strength": strength, "delay_s": delay_s}
    options |= {"weights": weights and weights.absolute(), "prior": prior and prior.absolute()}
    own, chosen = shared.parse_settings(settings), (mic_channels, ref_channels)
    sources = [path for path in (mic, ref, weights, prior) if path]

    more = plot, page, save_prior

    if is_corpus(mic):
        if ref or raw or raw_ref or any(more):
            raise EchofoldError(f"{mic} is not a file of audio: {_FOR_ONE_FILE}, REF and --raw")
        options["settings"] = own
        cancelling.cancel_corpus(mic, output, suffix, chosen, options, jobs, cluster, as_json)
        return
    inputs.check_pair(mic, ref, ref_channels)
    if raw is not None:
        from echofold.cli.pipes import cancel_pipes
        from echofold.filters import methods

        if any(more) or as_json:
            raise EchofoldError(f"--raw gives no file of audio: {_FOR_ONE_FILE} and --json")
        methods.check(method, prior is not None, own)
        cancel_pipes(mic, ref, output, sources, (raw, raw_ref or raw), chosen, options | own)
        return
    if raw_ref is not None or Path("-") in (mic, ref, output):
        raise EchofoldError("a pipe needs its layout, such as --raw s16le:16000:2")

    outputs = cancelling.Outputs(output, *more)
    outputs.check(sources)
    with progress_bar() as show:
        summary = cancelling.cancel_files(
            mic, ref, outputs, chosen, {**options, "settings": own}, show
        )
    if as_json:
        print(json.dumps({"output": str(output), **dataclasses.asdict(summary)}))
    else:
        cancelling.report(summary, output)
