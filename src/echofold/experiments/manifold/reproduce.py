"""The whole study, stage by stage."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from echofold.errors import EchofoldError
from echofold.experiments.manifold import plan
from echofold.experiments.manifold.page import write_page
from echofold.experiments.manifold.results import write_results
from echofold.experiments.manifold.study import Study
from echofold.extras import optional
from echofold.jobs import runner
from echofold.jobs.work import claim
from echofold.scenes.listener_sets import talkers_in, write_training_set


def reproduce(
    output: Path,
    scale: str,
    *,
    speech: Path | None = None,
    head: Path | None = None,
    seed: int = 0,
    bfloat16: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
    show: Callable[[str, float], None] = lambda what, share: None,
) -> dict[str, Any]:
    """Fill `output` with results.json, two figures and index.html. A second call resumes."""
    if scale not in plan.SCALES:
        raise EchofoldError(f"scale must be one of {', '.join(plan.SCALES)}, not {scale!r}")
    if speech and output.resolve().is_relative_to(speech.resolve()):
        raise EchofoldError(f"the output {output} is inside the speech; choose another folder")
    optional("torch", "reproduce", "training the decoders")
    size = plan.SCALES[scale]
    size = replace(size, recipe=replace(size.recipe, bfloat16=bfloat16))
    talkers = tuple(
        tuple(path.resolve() for path in paths)
        for paths in talkers_in(speech)[: size.turning_signals]
    )
    study = Study(output.resolve(), size, talkers, head and head.resolve(), seed)
    listening = study.listening(size.taps)
    inputs = [path for paths in talkers for path in paths] + ([head] if head else [])
    claim(output, {**asdict(size), "seed": seed}, inputs)
    for name in ("priors", "runs"):
        (output / name).mkdir(exist_ok=True)

    def each(what: str, job: Callable[[Any], None], items: list[Any]) -> None:
        runner.results(job, items, jobs=jobs, cluster=cluster, progress=partial(show, what))

    if not study.set_path.exists():
        where: dict[str, Any] = {"jobs": jobs, "cluster": cluster}
        where["progress"] = partial(show, "simulating")
        write_training_set(study.set_path, listening, size.places, size.azimuths, seed, **where)
    last, emphases = size.pca_dims[-1], sorted({"flat", size.recipe.emphasis})
    missing = [e for e in emphases if not study.prior_path(f"pca-{e}", last).exists()]
    each("finding components", study.learn_pca, missing)
    decoders = product(size.variants, size.vae_dims)
    each("training", study.learn_vae, [d for d in decoders if not study.prior_path(*d).exists()])
    each("filtering", study.measure, [r for r in plan.runs(size) if not study.run_path(r).exists()])

    results = write_results(study, scale)
    write_page(output, results)
    return results
