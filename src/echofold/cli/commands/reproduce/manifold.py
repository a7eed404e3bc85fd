"""`echofold reproduce manifold`."""

from pathlib import Path
from typing import Annotated

import typer

from echofold.cli import listener_options, shared
from echofold.cli.console import print_table, progress_bar, say


def manifold(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to fill.")],
    scale: Annotated[str, typer.Option(help="smoke, laptop or paper.")] = "laptop",
    speech: Annotated[
        Path | None,
        typer.Option(help="A folder with a file or subfolder a talker. Default: shipped voices."),
    ] = None,
    head: listener_options.Head = None,
    seed: listener_options.Seed = 0,
    bfloat16: Annotated[
        bool, typer.Option("--bfloat16", help="Trains twice as fast where the hardware has it.")
    ] = False,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
) -> None:
    """Run both experiments of the manifold paper. Run it again to resume."""
    from echofold.experiments.manifold.page import HEADER, cells
    from echofold.experiments.manifold.reproduce import reproduce

    with progress_bar() as show:
        results = reproduce(
            output,
            scale,
            speech=speech,
            head=head,
            seed=seed,
            bfloat16=bfloat16,
            jobs=jobs,
            cluster=cluster,
            show=show,
        )
    rows = results["turning_head"] + results["moving_talker"]
    print_table(
        ("Experiment", "ENR dB", *HEADER),
        ((row["experiment"], row["enr_db"], *cells(row)) for row in rows),
    )
    say(f"Wrote results.json, figure3.png, figure4.png and index.html to {output}.")
