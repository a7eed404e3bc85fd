"""`echofold reproduce duplex-asr`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

import typer

from echofold.cli.console import progress_bar, say
from echofold.cli.shared import Cluster, Jobs
from echofold.extras import optional

_CORPUS = "A LibriSpeech-style folder or a Lhotse manifest"


def duplex_asr(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to work in.")],
    scale: Annotated[
        Literal["smoke", "laptop", "paper"],
        typer.Option(help="smoke and laptop synthesise their corpus; paper needs yours."),
    ] = "smoke",
    speech: Annotated[list[Path] | None, typer.Option(help=f"{_CORPUS} to train on.")] = None,
    test_speech: Annotated[list[Path] | None, typer.Option(help=f"{_CORPUS} to test on.")] = None,
    noise: Annotated[
        list[Path] | None, typer.Option(help="A folder of noise recordings to train with.")
    ] = None,
    array: Annotated[str, typer.Option(help="A preset, or a geometry file.")] = "glasses5",
    bfloat16: Annotated[bool, typer.Option("--bfloat16", help="Train in mixed precision.")] = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """The tables of the full-duplex directional ASR paper. Run it again to resume."""
    for module in ("torch", "sentencepiece", "tensorboard", "pesq", "pystoi"):
        optional(module, "reproduce", "this study")
    from echofold.audio.geometry import load_geometry
    from echofold.experiments.duplex_asr import SCALES, Study

    chosen = SCALES[scale]
    chosen = dataclasses.replace(
        chosen, recipe=dataclasses.replace(chosen.recipe, bfloat16=bfloat16)
    )
    sources = (speech or (), test_speech or (), noise or ())
    with progress_bar() as show:
        Study(chosen, output, load_geometry(array), *sources, jobs, cluster).run(show)
    say(f"Wrote {output / 'results.json'} and {output / 'report.html'}.")
