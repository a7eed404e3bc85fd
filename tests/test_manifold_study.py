"""`echofold reproduce manifold`."""

import json

import pytest
from support import command

from echofold import EchofoldError
from echofold.experiments.manifold import plan
from echofold.experiments.manifold.reproduce import reproduce


def test_the_smoke_scale_writes_everything_and_resumes(tmp_path):
    done = command("reproduce", "manifold", "--scale", "smoke", "--jobs", 1, "-o", tmp_path)
    assert done.returncode == 0, done.stderr
    first = json.loads((tmp_path / "results.json").read_text())
    erle = {(r["model"], r["dim"], r["tracker"]): r["erle_db"] for r in first["turning_head"]}
    assert erle["pca", 24, plan.GLIDING] > erle["pca", 24, plan.PAPER] > erle["pca", 4, plan.PAPER]
    assert erle["fdkf", 0, ""] == max(row["erle_db"] for row in first["fdkf_grid"])
    assert {row["enr_db"] for row in first["moving_talker"]} == {0, 20}
    assert (tmp_path / "index.html").read_text().count("<img") == 2
    assert (tmp_path / "figure3.png").exists() and (tmp_path / "figure4.png").exists()

    lost, *kept = sorted((tmp_path / "runs").iterdir())
    lost.unlink()
    before = [path.stat().st_mtime_ns for path in kept]
    again = reproduce(tmp_path, "smoke", jobs=1)
    assert lost.exists() and [path.stat().st_mtime_ns for path in kept] == before
    for table in ("turning_head", "moving_talker"):
        assert [r["erle_db"] for r in again[table]] == [r["erle_db"] for r in first[table]]
    with pytest.raises(EchofoldError, match="other settings"):
        reproduce(tmp_path, "smoke", seed=1)


def test_the_scales_cover_what_they_promise():
    paper, laptop = plan.SCALES["paper"], plan.SCALES["laptop"]
    assert len(paper.variants) * len(paper.vae_dims) == 63 and paper.recipe.paper
    assert len({run.model for run in plan.runs(laptop)}) == 7 + 3
    assert len({run.name for run in plan.runs(paper)}) == len(plan.runs(paper))
