"""`echofold score audio`."""

import json
import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from echofold.cli import shared
from echofold.cli.console import print_table, progress_bar
from echofold.errors import EchofoldError

if TYPE_CHECKING:
    from echofold.jobs.corpus import Recording

_COLUMNS = {"utterance_erle_db": "utterance ERLE", "sdr_db": "SDR", "pesq": "PESQ", "stoi": "STOI"}


def audio(
    mic: Annotated[
        Path, typer.Argument(metavar="MIC", help="Before cancelling: a file, folder or manifest.")
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="After: a file, or a folder.")],
    talker: Annotated[
        Path | None, typer.Option(help="The talker alone, for SDR, PESQ and STOI.")
    ] = None,
    echo: Annotated[
        Path | None, typer.Option(help="The echo alone, for the smoothed ERLE.")
    ] = None,
    as_json: shared.Json = False,
    jobs: shared.Jobs = None,
    cluster: shared.Cluster = None,
) -> None:
    """Score a canceller's output: ERLE, SDR, PESQ and STOI."""
    from echofold.cli.batch import report_failures
    from echofold.jobs import corpus, runner

    if not corpus.is_corpus(mic):
        scores = _score(corpus.Recording("", mic, None, talker, echo), out)
        if as_json:
            print(json.dumps(scores))
        else:
            _print({"": scores})
        return
    if talker or echo or not out.is_dir():
        raise EchofoldError("a corpus names its own truth, and OUT is the folder of its outputs")
    results: dict[str, dict[str, Any]] = {}
    found, failures = corpus.recordings(mic.resolve(), skip=out), []
    with progress_bar() as show:
        for outcome in runner.run(
            partial(_in_folder, out.resolve()), found, jobs=jobs, cluster=cluster
        ):
            if outcome.value:
                results[outcome.item.name] = outcome.value
            else:
                failures.append((outcome.item.name, str(outcome.error)))
            show("scoring", (len(results) + len(failures)) / len(found))
    results = dict(sorted(results.items()))
    if as_json:
        print(
            json.dumps({"recordings": results, "mean": _means(results), "failed": dict(failures)})
        )
    elif results:
        _print(results)
    report_failures(failures)


def _in_folder(folder: Path, recording: "Recording") -> dict[str, Any]:
    from echofold.audio.files import READABLE_SUFFIXES

    names = (recording.name + end for s in READABLE_SUFFIXES for end in (s, s.upper()))
    if out := next((folder / name for name in names if (folder / name).is_file()), None):
        return _score(recording, out)
    raise EchofoldError(f"{folder} holds no output for it")


def _score(recording: "Recording", out_path: Path) -> dict[str, Any]:
    from echofold.audio import files
    from echofold.audio.tracks import Track
    from echofold.scores import echo as measures

    mic = files.read(recording.mic).track

    def beside_mic(path: Path) -> Track:
        """Resamplers and lossy codecs change a length by a little."""
        track = files.read(path).track.resampled(mic.rate)
        if track.channels != mic.channels or abs(track.samples - mic.samples) > 0.1 * mic.rate:
            shapes = (f"{t.samples / t.rate:.2f} s in {t.channels} channels" for t in (track, mic))
            raise EchofoldError(
                f"{path} has {next(shapes)}, but {recording.mic} has {next(shapes)}"
            )
        return Track(track.read, mic.samples, mic.rate)

    def truth(path: Path | None) -> Track | None:
        track = beside_mic(path) if path else None
        return track if track and any(block.any() for block in track.blocks()) else None

    out, scores = beside_mic(out_path), {}
    scores["utterance_erle_db"] = measures.utterance_erle(mic, out)
    if talker := truth(recording.talker):
        scores["sdr_db"] = measures.sdr(talker, out)
        scores["pesq"] = measures.pesq(talker, out, mic.rate)
        scores["stoi"] = measures.stoi(talker, out, mic.rate)
    result: dict[str, Any] = {
        name: [None if math.isnan(value) else value for value in values.tolist()]
        for name, values in scores.items()
    }
    if echo := truth(recording.echo):
        removed = Track(lambda *span: mic.read(*span) - out.read(*span), mic.samples, mic.rate)
        result["erle_db"] = measures.erle(echo, removed, mic.rate)
    return result


def _means(results: dict[str, dict[str, Any]]) -> dict[str, float]:
    values: dict[str, list[float]] = {}
    for scores in results.values():
        for name, value in scores.items():
            each = value if isinstance(value, list) else [value]
            values.setdefault(name, []).extend(v for v in each if v is not None)
    return {name: sum(each) / len(each) for name, each in values.items() if each}


def _print(results: dict[str, dict[str, Any]]) -> None:
    means = _means(results)
    titles = {k: v for k, v in {**_COLUMNS, "erle_db": "ERLE"}.items() if k in means}
    rows = [
        [name, c + 1, *(s[k][c] if k in s and k in _COLUMNS else s.get(k) for k in titles)]
        for name, s in results.items()
        for c in range(len(s["utterance_erle_db"]))
    ]
    rows += [["", "mean", *map(means.get, titles)]] * (len(rows) > 1)
    first = 0 if any(results) else 1
    print_table(["recording", "channel", *titles.values()][first:], (row[first:] for row in rows))
