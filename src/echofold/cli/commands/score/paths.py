"""`echofold score paths`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from echofold.cli import shared
from echofold.cli.console import print_table
from echofold.errors import EchofoldError

_MOST_ROWS = 20


def paths(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="The true responses.")],
    estimate: Annotated[Path, typer.Argument(metavar="ESTIMATE", help="From `echofold identify`.")],
    as_json: shared.Json = False,
) -> None:
    """Score identified responses: their system distance over time."""
    from echofold.audio import responses
    from echofold.scores.paths import distance_over_time

    found = responses.read(estimate)
    true = responses.read(truth, speakers=found.responses.shape[2])
    if true.times is None and len(true.responses) not in (1, len(found.responses)):
        raise EchofoldError(f"{truth} holds {len(true.responses)} sets of responses, and no times")
    distances = distance_over_time(true, found).tolist()
    times = [None] * len(distances) if found.times is None else found.times.tolist()
    if as_json:
        print(json.dumps({"times_s": times, "system_distance_db": distances}))
    else:
        rows = list(zip(times, distances, strict=True))[:: -len(times) // _MOST_ROWS][::-1]
        print_table(("seconds", "system distance dB"), rows)
