"""Gathers the runs of a study into results.json."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from echofold.audio.outputs import whole
from echofold.experiments.manifold import plan
from echofold.experiments.manifold.study import Study
from echofold.priors.prior import load_prior
from echofold.priors.variants import VARIANTS, paper_plan

Row = dict[str, Any]
_TABLE_1_DIM, _TABLE_1_SHAPE = 500, (2, 2, 2000)
_TABLE_1_MILLIONS = {  # as the paper prints them
    "per-all": 42.5,
    "per-path": 18.5,
    "per-path-shared": 5.0,
    "per-mic": 26.5,
    "per-mic-shared": 12.5,
    "per-source": 26.5,
    "per-source-shared": 12.5,
}


def write_results(study: Study, scale: str) -> dict[str, Any]:
    groups: dict[plan.Run, list[Row]] = {}
    for run in plan.runs(study.scale):
        measured = json.loads(study.run_path(run).read_text())
        groups.setdefault(run._replace(signal=0), []).append(measured)
    rows = [_row(run, signals) for run, signals in groups.items()]
    turning = [row for row in rows if row["experiment"] == plan.TURNING]
    grid = [row for row in turning if row["model"] == "fdkf"]
    tuned = max(grid, key=lambda row: row["erle_db"])
    results = {
        "format": "echofold-manifold-results",
        "version": 1,
        "scale": {"name": scale, **asdict(study.scale)},
        "head": study.head.name if study.head else "a rigid sphere",
        "talkers": len(study.talkers),
        "seed": study.seed,
        "table_1": [_sizes(study, name) for name in VARIANTS],
        "turning_head": [tuned, *(row for row in turning if row["model"] != "fdkf")],
        "fdkf_grid": [{**row["settings"], "erle_db": row["erle_db"]} for row in grid],
        "moving_talker": [row for row in rows if row["experiment"] == plan.MOVING],
    }
    with whole(study.folder / "results.json") as draft:
        draft.write_text(json.dumps(results))
    return results


def _row(run: plan.Run, signals: list[Row]) -> Row:
    """Medians over the signals, and each signal's own two figures."""
    row = {**run._asdict(), "settings": dict(run.settings), "signals": len(signals)}
    del row["signal"]
    for key in signals[0]:
        row[key] = np.median([signal[key] for signal in signals], axis=0).round(3).tolist()
    for key in ("erle_db", "distance_db"):
        row[f"each_{key}"] = [round(signal[key], 3) for signal in signals]
    return row


def _sizes(study: Study, name: str) -> Row:
    dim, trained = study.scale.vae_dims[-1], name in study.scale.variants
    return {
        "variant": name,
        "printed_millions": _TABLE_1_MILLIONS[name],
        "paper_recipe": paper_plan(VARIANTS[name], _TABLE_1_SHAPE, _TABLE_1_DIM).parameters,
        "trained": load_prior(study.prior_path(name, dim)).decoder.parameters if trained else None,
    }
