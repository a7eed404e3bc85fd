"""Cancels audio files: one recording, or a corpus."""

import dataclasses
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from echofold.audio import files
from echofold.audio.outputs import check_outputs
from echofold.cli import inputs, shared
from echofold.cli.batch import over_corpus
from echofold.cli.console import Show, say
from echofold.echo.canceller import Canceller
from echofold.echo.device import single_prior
from echofold.echo.job import Summary
from echofold.echo.options import Options
from echofold.echo.recordings import new_job
from echofold.errors import EchofoldError
from echofold.jobs.corpus import Recording
from echofold.reports import before_after, figures, pages, recording

Chosen = tuple[str | None, str | None]  # the microphones' channels and the reference's


class Outputs(NamedTuple):
    audio: Path
    plot: Path | None = None
    page: Path | None = None
    prior: Path | None = None

    def check(self, sources: list[Path]) -> None:
        check_outputs(self, sources)
        files.check_writable(self.audio)
        if self.plot:
            figures.check_drawable(self.plot)
        if self.page:
            pages.check_page(self.page)


def cancel_files(
    mic_path: Path,
    ref_path: Path | None,
    outputs: Outputs,
    chosen: Chosen,
    options: dict[str, Any],
    show: Show = lambda what, share: None,
) -> Summary:
    show("reading", 0)
    mic, ref, subtype = inputs.read_pair(mic_path, ref_path, chosen)
    checked, course = (
        Options(mic.rate, mic.channels, ref.channels, ref.rate, **options),
        recording.Course(mic),
    )
    with files.writer(outputs.audio, mic.rate, mic.channels, mic.samples, subtype) as write:
        job = new_job(mic, ref, checked, partial(show, "cancelling"))
        for block in job.blocks():
            write(block)
            if outputs.page:
                course.add(block, job.place())
    if outputs.plot or outputs.page:
        show("drawing", 1)
        clean = files.read(outputs.audio).track
        if outputs.plot:
            figures.save(before_after.draw(mic, clean, mic_path.name), outputs.plot)
        if outputs.page:
            recording.write(outputs.page, mic_path.name, mic, clean, course)
    if outputs.prior:
        single_prior(job.paths(), mic.rate).save(outputs.prior)
    return job.summary


def cancel_corpus(
    source: Path, folder: Path, suffix: str, chosen: Chosen, options: dict[str, Any], *how: Any
) -> None:
    """`how` is the rest of what `over_corpus` takes."""
    suffix = "." + suffix.lower().lstrip(".")
    files.check_writable(Path(f"NAME{suffix}"))
    if options["prior"] is None:  # refuse a bad option once, and not for every file
        Options(96000, 1, 1, 96000, **options)
    Canceller(16000)  # compile once, and not in every worker
    recipe = {"job": "cancel", "channels": chosen, **options}
    over_corpus(source, folder, suffix, partial(_cancel_one, chosen, options), recipe, *how)


def _cancel_one(
    chosen: Chosen, options: dict[str, Any], one: Recording, output: Path
) -> dict[str, Any]:
    if one.ref is None and chosen[1] is None:
        raise EchofoldError(
            f"{one.mic} has no reference: name the pair NAME_mic and NAME_ref or NAME_lpb, "
            "or give --ref-channels"
        )
    summary = cancel_files(one.mic, one.ref, Outputs(output), chosen, options)
    return {"output": str(output), **dataclasses.asdict(summary)}


def report(summary: Summary, output: Path) -> None:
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
