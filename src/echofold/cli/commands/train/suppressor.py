"""`echofold train suppressor`."""

from pathlib import Path
from typing import Annotated

import typer

from echofold.audio.outputs import check_output
from echofold.cli import shared
from echofold.cli.console import progress_bar, say
from echofold.errors import EchofoldError
from echofold.extras import optional


def suppressor(
    speech: Annotated[
        list[Path],
        typer.Argument(metavar="SPEECH...", help="Folders of clean speech, at any depth."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .safetensors file to write.")],
    work: Annotated[
        Path | None,
        typer.Option(
            help="Keeps examples (0.55 GB an hour) and checkpoints. Default: beside the output."
        ),
    ] = None,
    hours: Annotated[float, typer.Option(min=0.01, max=10_000, help="Of simulated calls.")] = 18,
    steps: Annotated[int, typer.Option(min=1)] = 30_000,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
    bfloat16: Annotated[
        bool, typer.Option("--bfloat16", help="Twice as fast where the processor or GPU has it.")
    ] = False,
) -> None:
    """Train the residual echo suppressor. Run it again to resume."""
    if output.suffix.lower() != ".safetensors":
        raise EchofoldError(f"cannot write {output}: its name must end in .safetensors")
    check_output(output)
    optional("torch", "train", "training")
    from echofold.training.suppressor import Recipe, train_suppressor

    work = work or output.with_suffix(".work")
    with progress_bar() as show:
        recipe = Recipe(hours, steps, seed, bfloat16)
        train_suppressor(speech, output, work, recipe, jobs, show, cluster)
    say(f"Wrote {output}. Delete {work} when you no longer need to resume.")
