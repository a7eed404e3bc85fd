"""`echofold cancel`."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from echofold import defaults
from echofold.audio.outputs import check_output, same_file
from echofold.cli import shared
from echofold.cli.console import progress_bar, say
from echofold.errors import EchofoldError

if TYPE_CHECKING:
    from echofold.echo.recordings import Summary

_CHANNELS = "LIST"


def cancel(
    mic: Annotated[Path, typer.Argument(metavar="MIC", help="What the microphones heard.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A .wav, .flac, .ogg, .opus or .mp3 file.")
    ],
    ref: Annotated[
        Path | None, typer.Argument(metavar="REF", help="What the loudspeakers played.")
    ] = None,
    linear: shared.Linear = False,
    strength: shared.Strength = defaults.STRENGTH,
    tail_s: shared.Tail = defaults.TAIL_S,
    weights: shared.Weights = None,
    method: Annotated[str, typer.Option(help="The adaptive filter.")] = defaults.METHOD,
    ref_channels: Annotated[
        str | None,
        typer.Option(
            metavar=_CHANNELS,
            help="The loopback's channels, such as 5,6: in REF, or in MIC if there is no REF.",
        ),
    ] = None,
    mic_channels: Annotated[
        str | None,
        typer.Option(
            metavar=_CHANNELS,
            help="The microphones' channels, such as 1-4. Default: all the others.",
        ),
    ] = None,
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
    plot: Annotated[
        Path | None, typer.Option(help="Draw before and after to a .png, .svg or .pdf file.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Remove the echo of REF from MIC."""
    if ref is None and ref_channels is None:
        raise EchofoldError(
            "give a REF file, or name the loopback's channels in MIC with --ref-channels"
        )
    if ref is not None and same_file(mic, ref):
        raise EchofoldError(
            f"{mic} is given as both inputs; for a loopback inside it, use --ref-channels alone"
        )
    options = {
        "method": method,
        "suppress": not linear,
        "tail_s": tail_s,
        "strength": strength,
        "weights": weights,
    }
    inputs = [path for path in (mic, ref, weights) if path]

    if raw is not None:
        from echofold.cli.pipes import cancel_pipes

        if plot or as_json:
            raise EchofoldError("--plot and --json are for audio files, and do not go with --raw")
        cancel_pipes(
            mic, ref, output, inputs, (raw, raw_ref or raw), (mic_channels, ref_channels), options
        )
        return
    if raw_ref is not None or Path("-") in (mic, ref, output):
        raise EchofoldError("a pipe needs its layout, such as --raw s16le:16000:2")

    check_output(output, inputs)
    if plot:
        from echofold.reports.figures import check_drawable

        check_drawable(plot)
        check_output(plot, inputs)
    summary = cancel_files(mic, ref, output, (mic_channels, ref_channels), options, plot)
    if as_json:
        print(json.dumps({"output": str(output), **dataclasses.asdict(summary)}))
    else:
        report(summary, output)


def cancel_files(
    mic_path: Path,
    ref_path: Path | None,
    output: Path,
    chosen: tuple[str | None, str | None],
    options: dict[str, Any],
    plot: Path | None,
) -> "Summary":
    from echofold.audio import files

    files.check_writable(output)
    with progress_bar() as show:
        show("reading", 0)
        mic, subtype = files.read(mic_path)
        ref = files.read(ref_path).track if ref_path else mic
        heard, played = shared.split_channels(
            *chosen, mic.channels, ref.channels if ref_path else None
        )
        mic, ref = mic.select(heard), ref.select(played)

        from echofold.echo.options import Options
        from echofold.echo.recordings import Job

        checked = Options(mic.rate, mic.channels, ref.channels, ref.rate, **options)
        with files.writer(output, mic.rate, mic.channels, mic.samples, subtype) as write:
            show("compiling (once after each install)", 0)
            job = Job(mic, ref, checked, lambda share: show("cancelling", share))
            for block in job.blocks():
                write(block)
        if plot:
            from echofold.reports.before_after import draw

            show("drawing", 1)
            draw(mic, files.read(output).track, mic_path.name, plot)
    return job.summary


def report(summary: "Summary", output: Path) -> None:
    if summary.delay_ms is None or summary.drift_ppm is None:
        say(shared.NO_ECHO)
    else:
        say(
            f"Echo found at {summary.delay_ms:.0f} ms, "
            f"with {round(summary.drift_ppm):+d} ppm of drift. "
            f"The output is {summary.reduction_db:.1f} dB quieter."
        )
    if summary.realignments:
        say(f"Gaps or jumps after which the tracks were lined up again: {summary.realignments}.")
    if summary.clipped_s:
        say(
            f"The microphone clips for {summary.clipped_s:.2f} s; a lower gain would cancel better."
        )
    say(f"Wrote {output} ({summary.duration_s:.1f} s).")
