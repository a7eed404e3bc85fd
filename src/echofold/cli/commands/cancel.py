"""`echofold cancel`."""

import dataclasses
import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from echofold import defaults
from echofold.audio.outputs import check_outputs
from echofold.cli import inputs, shared
from echofold.cli.console import Show, progress_bar, say
from echofold.errors import EchofoldError

if TYPE_CHECKING:
    from echofold.echo.job import Summary
    from echofold.jobs.corpus import Recording

Chosen = tuple[str | None, str | None]  # the microphones' channels and the reference's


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
    from echofold.jobs.corpus import is_corpus

    options: dict[str, Any] = {"method": method, "suppress": not linear, "tail_s": tail_s}
    options |= {"strength": strength, "delay_s": delay_s}
    options |= {"weights": weights and weights.absolute(), "prior": prior and prior.absolute()}
    own, chosen = shared.parse_settings(settings), (mic_channels, ref_channels)
    sources = [path for path in (mic, ref, weights, prior) if path]

    if is_corpus(mic):
        if ref or raw or raw_ref or plot or page:
            raise EchofoldError(
                f"{mic} is not a file of audio, so it takes no REF, --raw, --plot or --report"
            )
        _cancel_corpus(
            mic, output, suffix, chosen, {**options, "settings": own}, jobs, cluster, as_json
        )
        return
    inputs.check_pair(mic, ref, ref_channels)
    if raw is not None:
        from echofold.cli.pipes import cancel_pipes
        from echofold.filters import methods

        if plot or page or as_json:
            raise EchofoldError("--plot, --report and --json are for audio files, not for --raw")
        methods.check(method, prior is not None, own)
        cancel_pipes(mic, ref, output, sources, (raw, raw_ref or raw), chosen, options | own)
        return
    if raw_ref is not None or Path("-") in (mic, ref, output):
        raise EchofoldError("a pipe needs its layout, such as --raw s16le:16000:2")

    check_outputs([output, plot, page], sources)
    with progress_bar() as show:
        summary = cancel_files(
            mic, ref, output, chosen, {**options, "settings": own}, plot, page, show
        )
    if as_json:
        print(json.dumps({"output": str(output), **dataclasses.asdict(summary)}))
    else:
        report(summary, output)


def cancel_files(
    mic_path: Path,
    ref_path: Path | None,
    output: Path,
    chosen: Chosen,
    options: dict[str, Any],
    plot: Path | None = None,
    page: Path | None = None,
    show: Show = lambda what, share: None,
) -> "Summary":
    from echofold.audio import files
    from echofold.reports import figures, pages

    files.check_writable(output)
    if plot:
        figures.check_drawable(plot)
    if page:
        pages.check_page(page)
    show("reading", 0)
    mic, ref, subtype = inputs.read_pair(mic_path, ref_path, chosen)

    from echofold.echo.options import Options
    from echofold.echo.recordings import new_job
    from echofold.reports import before_after, recording

    checked = Options(mic.rate, mic.channels, ref.channels, ref.rate, **options)
    course = recording.Course(mic)
    with files.writer(output, mic.rate, mic.channels, mic.samples, subtype) as write:
        job = new_job(mic, ref, checked, partial(show, "cancelling"))
        for block in job.blocks():
            write(block)
            if page:
                course.add(block, job.place())
    if plot or page:
        show("drawing", 1)
        clean = files.read(output).track
        if plot:
            figures.save(before_after.draw(mic, clean, mic_path.name), plot)
        if page:
            recording.write(page, mic_path.name, mic, clean, course)
    return job.summary


def _cancel_corpus(
    source: Path, folder: Path, suffix: str, chosen: Chosen, options: dict[str, Any], *how: Any
) -> None:
    from echofold.audio import files
    from echofold.cli.batch import over_corpus
    from echofold.echo.options import Options

    suffix = "." + suffix.lower().lstrip(".")
    files.check_writable(Path(f"NAME{suffix}"))
    if options["prior"] is None:  # refuse a bad option once, and not for every file
        Options(96000, 1, 1, 96000, **options)
    recipe = {"job": "cancel", "channels": chosen, **options}
    over_corpus(source, folder, suffix, partial(_cancel_one, chosen, options), recipe, *how)


def _cancel_one(
    chosen: Chosen, options: dict[str, Any], recording: "Recording", output: Path
) -> dict[str, Any]:
    if recording.ref is None and chosen[1] is None:
        raise EchofoldError(
            f"{recording.mic} has no reference: name the pair NAME_mic and NAME_ref or NAME_lpb, "
            "or give --ref-channels"
        )
    summary = cancel_files(recording.mic, recording.ref, output, chosen, options)
    return {"output": str(output), **dataclasses.asdict(summary)}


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
