"""`echofold simulate conversations`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from echofold.cli import shared, speech_options
from echofold.cli.console import progress_bar, say
from echofold.cli.speech_options import span
from echofold.errors import EchofoldError


def conversations(
    speech: speech_options.Speech,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to fill.")],
    count: Annotated[int, typer.Option(min=1, max=1_000_000)] = 10,
    array: speech_options.Array = "glasses5",
    turns: Annotated[int, typer.Option(help="In each conversation, at most.")] = 4,
    seconds: Annotated[
        float | None, typer.Option(help="Of each. Default: as long as its turns take.")
    ] = None,
    gap: Annotated[str, typer.Option(help="Seconds between turns; under 0 overlaps.")] = "-2:0.8",
    snr: Annotated[str, typer.Option(help="Both talkers over the noise, in dB.")] = "-5:30",
    ser: Annotated[str, typer.Option(help="Both talkers over the echo, in dB.")] = "-10:10",
    playback: Annotated[float, typer.Option(help="The share that have playback.")] = 1.0,
    bystanders: Annotated[float, typer.Option(help="The share that have bystanders.")] = 0.7,
    head: Annotated[
        list[str] | None,
        typer.Option(help="none, sphere, oval, shadow or ellipsoid. Default: all but the last."),
    ] = None,
    noise: speech_options.Noise = None,
    paths: speech_options.Paths = None,
    stems: Annotated[bool, typer.Option("--stems", help="Also write each part alone.")] = False,
    seed: speech_options.Seed = 0,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
) -> None:
    """Simulate conversations at a pair of glasses, with references. Run it again to resume."""
    from echofold.audio.geometry import load_geometry
    from echofold.cli.batch import report_failures
    from echofold.jobs import runner
    from echofold.jobs.work import claim
    from echofold.scenes.conversation_files import Batch, Material, loaded
    from echofold.scenes.conversations import Settings

    settings = Settings(
        turns=turns,
        length_s=seconds,
        gap_s=span("--gap", gap),
        snr_db=span("--snr", snr),
        ser_db=span("--ser", ser),
        playback_share=playback,
        bystander_share=bystanders,
        heads=tuple(head or Settings.heads),
    )
    material = Material.of(speech, load_geometry(array), noise or (), paths)
    if any(output.resolve().is_relative_to(folder) for folder in material.speech + material.noise):
        raise EchofoldError(f"the output {output} is inside an input; choose another folder")
    utterances = loaded(material)[0].utterances
    if silent := next((u for u in utterances if u.text is None and u.words is None), None):
        raise EchofoldError(f"{silent.path} has no transcript, so it can give no reference")
    run = {**asdict(settings), **material.described(), "seed": seed, "stems": stems}
    claim(output, run, sorted({utterance.path for utterance in utterances}))

    batch = Batch(material, settings, seed, output.resolve(), stems)
    missing = [index for index in range(count) if not batch.reference(index).exists()]
    failures = []
    with progress_bar() as show:
        for done, outcome in enumerate(
            runner.run(batch.write, missing, jobs=jobs, cluster=cluster)
        ):
            failures += [(f"{outcome.item:05}", outcome.error)] if outcome.error else []
            show("simulating", (done + 1) / len(missing))
    written = len(missing) - len(failures)
    say(f"Wrote {written} conversations to {output}; {count - len(missing)} were there already.")
    report_failures(failures)
