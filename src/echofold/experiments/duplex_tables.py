"""The duplex paper's tables, from the trials' files: as data, and as a page."""

import json
import math
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from echofold.experiments import duplex_trials as trials
from echofold.experiments.duplex_trials import Condition
from echofold.reports.pages import Page
from echofold.scores.words import Errors, Score

Row = dict[str, Any]
_SPEAKERS = ("other", "self")  # in the paper's order
_MEASURES = {"erle_db": "ERLE", "pesq": "PESQ", "stoi": "STOI"}


def gather(words: Iterable[Path], sound: Iterable[Path]) -> dict[str, list[Row]]:
    """Word error rates are pooled over the scenes' words. Table 3 is a mean over the scenes."""
    rows = {
        condition: _described(condition) | Score.pooled(map(_score, scenes)).summary()
        for condition, scenes in zip(trials.CONDITIONS, _by_row(words), strict=True)
    }
    first = [Condition(*system, ser) for system in trials.SYSTEMS for ser in trials.SERS_DB]
    first += dict.fromkeys(Condition(model) for model, _ in trials.SYSTEMS)
    return {
        "table1": [rows[condition] for condition in first],
        "table2": [rows[condition] for condition in trials.RLS_CONDITIONS],
        "table3": [
            scenes[0] | {key: _mean([row[key] for row in scenes]) for key in _MEASURES}
            for scenes in _by_row(sound)
        ],
        "clean": [rows[condition] for condition in trials.CLEAN_CONDITIONS],
    }


def _mean(values: list[float]) -> float | None:
    """PESQ and STOI are NaN where they find no speech to judge."""
    known = [value for value in values if not math.isnan(value)]
    return statistics.mean(known) if known else None


def _by_row(paths: Iterable[Path]) -> Iterable[tuple[Row, ...]]:
    return zip(*(json.loads(path.read_bytes()) for path in paths), strict=True)


def _score(stored: Row) -> Score:
    speakers = {speaker: Errors(**own) for speaker, own in stored["speakers"].items()}
    return Score(speakers, tuple(stored["latencies_s"]))


def _described(condition: Condition) -> Row:
    row = condition._asdict()
    settings = zip(("time_constant_s", "frame", "frames"), row.pop("rls") or (), strict=False)
    return row | dict(settings)


def page(results: dict[str, Any]) -> Page:
    page = Page(f"Directional speech recognition in full duplex: {results['scale']} scale")
    page.text(
        "After Lin, Huang, Sun, Seide and Metze, Directional Speech Recognition with Full-Duplex "
        f"Capability (Interspeech 2025). {results['about']} All rooms are simulated. The test has "
        f"{results['scenes']} conversations of {results['scene_s']:g} s, and every canceller "
        "starts cold in each. Cells give the word error rate in percent, and in brackets the part "
        "of it that is speaker-attribution errors."
    )
    page.heading("Table 1: cancellers, and AEC-aware training")
    found = {(row["model"], row["canceller"], row["ser_db"]): row for row in results["table1"]}
    levels = (*(f"{ser} dB SER" for ser in trials.SERS_DB), "no playback")
    page.table(
        ("model", "canceller", *(f"{level}, {who}" for level in levels for who in _SPEAKERS)),
        (
            (
                model.partition("-")[0],
                canceller or "none",
                *(cell for ser in trials.SERS_DB for cell in _rates(found[model, canceller, ser])),
                *_rates(found[model, None, None]),
            )
            for model, canceller in trials.SYSTEMS
        ),
    )
    page.heading(f"Table 2: settings of STFT-RLS, unaware model, {trials.SERS_DB[0]} dB SER")
    page.table(
        ("time constant, s", "frame size", "filter length", *_SPEAKERS),
        ((r["time_constant_s"], r["frame"], r["frames"], *_rates(r)) for r in results["table2"]),
    )
    page.heading("Table 3: the cancellers' output")
    page.text(
        f"Means over {results['sound_scenes']} conversations. ERLE is in dB, over the whole of "
        "each with the talkers in it. PESQ and STOI are against the same channel with no playback."
    )
    lines: dict[tuple[int, int], list[str]] = {}
    for row in results["table3"]:
        cells = ("-" if row[key] is None else f"{row[key]:.2f}" for key in _MEASURES)
        lines.setdefault((row["ser_db"], row["channel"]), []).extend(cells)
    names = (f"{method} {name}" for method in trials.CANCELLERS for name in _MEASURES.values())
    page.table(("SER, dB", "channel", *names), ((*key, *cells) for key, cells in lines.items()))
    page.heading("The unaware model with no playback")
    page.table(
        ("scenes", "beam", *_SPEAKERS, "median delay, s"),
        (
            (row["variant"] or "as above", row["beam"], *_rates(row), _delay(row))
            for row in results["clean"]
        ),
    )
    return page


def _rates(row: Row) -> list[str]:
    own = (row[speaker] for speaker in _SPEAKERS)
    return ["-" if one["wer"] is None else f"{one['wer']:.1f} ({one['sa']:.1f})" for one in own]


def _delay(row: Row) -> str:
    return f"{row['latency_s']['median']:.2f}" if row["latency_s"] else "-"
