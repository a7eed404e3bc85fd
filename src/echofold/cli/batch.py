"""A command over a whole corpus: every core or a cluster, and a report of what failed."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import typer

from echofold.audio import outputs
from echofold.cli.console import progress_bar, say
from echofold.errors import EchofoldError
from echofold.jobs import runner
from echofold.jobs.corpus import Recording, recordings

_NOTE = ".echofold.json"

Work = Callable[[Recording, Path], dict[str, Any]]  # writes one output, and sums it up


def over_corpus(
    source: Path,
    folder: Path,
    suffix: str,
    work: Work,
    recipe: dict[str, Any],
    jobs: int | None,
    cluster: str | None,
    as_json: bool = False,
) -> None:
    """Write NAME + `suffix` in `folder` for each recording that has no output newer than itself.

    `recipe` is all else that the outputs depend on. A file named in it is an input too.
    """
    found = recordings(source.resolve(), skip=folder)
    folder = folder.resolve()
    shared = [value for value in recipe.values() if isinstance(value, Path) and value.is_file()]
    targets = {recording: folder / (recording.name + suffix) for recording in found}
    inputs = [source, *shared, *(path for recording in found for path in recording.files)]
    outputs.check_apart(targets.values(), inputs)
    _claim(folder, {**recipe, "source": source.resolve()}, targets.values())

    due = [r for r, target in targets.items() if not _is_fresh(target, [*r.files, *shared])]
    done = 0
    failures: list[tuple[str, str]] = []
    with progress_bar() as show:
        tasks = [(recording, targets[recording]) for recording in due]
        for outcome in runner.run(partial(_one, work), tasks, jobs=jobs, cluster=cluster):
            name = outcome.item[0].name
            if outcome.error is None:
                done += 1
            else:
                failures.append((name, outcome.error))
            if as_json:
                result = outcome.value if outcome.error is None else {"error": outcome.error}
                print(json.dumps({"name": name, **(result or {})}), flush=True)
            show(name, (done + len(failures)) / len(due))
    outputs.remove_drafts(targets.values())
    say(f"Wrote {done} to {folder}; {len(found) - len(due)} were there already.")
    report_failures(failures)


def report_failures(failures: list[tuple[str, str]]) -> None:
    """Exit with code 1 if there are any."""
    if failures:
        say(f"{len(failures)} failed:")
        for name, error in sorted(failures):
            say(f"  {name}: {error}")
        raise typer.Exit(1)


def _one(work: Work, task: tuple[Recording, Path]) -> dict[str, Any]:
    task[1].parent.mkdir(parents=True, exist_ok=True)
    return work(*task)


def _is_fresh(target: Path, inputs: list[Path]) -> bool:
    try:
        return all(path.stat().st_mtime <= target.stat().st_mtime for path in inputs)
    except OSError:
        return False


def _claim(folder: Path, recipe: dict[str, Any], targets: Iterable[Path]) -> None:
    """A file counts as finished work only if this same job wrote it."""
    note, text = folder / _NOTE, json.dumps(recipe, default=str, sort_keys=True)
    if folder.exists() and not folder.is_dir():
        raise EchofoldError(f"the output {folder} is a file, but a corpus needs a folder")
    if note.is_file() and note.read_bytes() == text.encode():
        return
    if taken := next(filter(Path.exists, targets), None):
        raise EchofoldError(
            f"{taken} is from another job, or from other options; name another folder, or empty it"
        )
    folder.mkdir(parents=True, exist_ok=True)
    with outputs.whole(note) as draft:
        draft.write_text(text)
