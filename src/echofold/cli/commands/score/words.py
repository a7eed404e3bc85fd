"""`echofold score words`."""

import functools
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from echofold.cli.console import print_table, progress_bar
from echofold.cli.shared import Cluster, Jobs
from echofold.errors import EchofoldError

Format = Annotated[
    Literal["text", "json", "srt", "vtt", "seglst", "mmcsg"] | None,
    typer.Option(help="Default: from each file's name."),
]
_COLUMNS = ("words", "substitutions", "insertions", "deletions", "attributions")


def words(
    reference: Annotated[Path, typer.Argument(help="What was said: a transcript, or a folder.")],
    hypothesis: Annotated[Path, typer.Argument(help="What was recognised, likewise.")],
    normalise: Annotated[
        Literal["basic", "english", "none"],
        typer.Option(help="basic drops case and punctuation; english unifies numbers too."),
    ] = "basic",
    reference_format: Format = None,
    hypothesis_format: Format = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, with each file's figures too.")
    ] = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Word error rate of each speaker, with attribution errors and latency."""
    from echofold.cli.batch import report_failures
    from echofold.jobs import runner
    from echofold.scores import transcripts
    from echofold.scores.words import Score

    pairs = transcripts.pairs(reference, hypothesis)
    job = functools.partial(
        transcripts.score_pair,
        normalise=normalise,
        reference_format=reference_format,
        hypothesis_format=hypothesis_format,
    )
    outcomes = []
    with progress_bar() as show:
        for outcome in runner.run(job, pairs, jobs=jobs, cluster=cluster):
            outcomes.append(outcome)
            show("Scoring", len(outcomes) / len(pairs))
    outcomes.sort(key=lambda outcome: outcome.index)
    scores = {o.item.name: o.value for o in outcomes if o.value is not None}
    failed = {o.item.name: o.error for o in outcomes if o.error is not None}
    if failed and not reference.is_dir():
        raise EchofoldError(*failed.values())

    total = Score.pooled(scores.values()).summary()
    if as_json:
        each = {name: score.summary() for name, score in scores.items()}
        print(json.dumps({**total, "files": each, "failed": failed}, indent=2))
    elif scores:
        _print(total)
    report_failures(list(failed.items()))


def _print(total: dict[str, Any]) -> None:
    keys = ("wer", "sa", *_COLUMNS)
    print_table(
        ("speaker", "WER %", "SA %", *_COLUMNS),
        ((who, *(total[who][key] for key in keys)) for who in ("self", "other")),
    )
    if latency := total["latency_s"]:
        print("latency: " + ", ".join(f"{name} {value:.3f} s" for name, value in latency.items()))
