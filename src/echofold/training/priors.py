"""`learn_prior`: from responses to a prior, by PCA or a VAE."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from echofold.audio.blocks import number, whole_number
from echofold.errors import EchofoldError
from echofold.extras import optional
from echofold.jobs.work import claim
from echofold.priors.pca import fit_pca
from echofold.priors.prior import Prior
from echofold.priors.sources import Source, gather
from echofold.training.vae_recipe import Recipe

_MOST_TAPS = 1 << 20
_MOST_DIM = 8192


def learn_prior(
    responses: Source | Sequence[Source],
    rate: int | None = None,
    *,
    dim: int = 200,
    kind: str = "pca",
    emphasis: str | None = None,
    taps: int | None = None,
    align: bool | None = None,
    speakers: int | None = None,
    one_speaker_each: bool = False,
    high_pass_hz: float = 0,
    seed: int = 0,
    work: str | os.PathLike[str] | None = None,
    progress: Callable[[float], None] = lambda share: None,
    **recipe: Any,
) -> Prior:
    """Learn what a set of impulse responses has in common.

    Args:
        responses: an array (count, mics, speakers, taps), a result of `identify`, a file or a
            folder of responses, or a list of these.
        rate: of the prior, and of any array. By default the lowest among the sources.
        dim: of the latent; fewer if the responses vary in fewer directions.
        kind: "pca", or "vae", which needs PyTorch to learn but not to use.
        emphasis: "flat" weighs all frequencies alike, and "speech" as the echo of speech does.
            By default flat for PCA and speech for a VAE.
        taps: kept of each response. By default all.
        align: line the responses up on their direct sound. By default, if any is from `identify`.
        speakers: how many loudspeakers the channels of a WAV file are divided among.
        one_speaker_each: the sources are the loudspeakers of one set, not more examples.
        high_pass_hz: removes rumble from measured responses.
        work: a folder for a VAE's checkpoints, from which a second call resumes.
        recipe: for a VAE: variant, paper, steps, batch, width, components and bfloat16.
    """
    if kind not in ("pca", "vae"):
        raise EchofoldError(f"kind must be pca or vae, not {kind!r}")
    if unknown := sorted(recipe.keys() - (asdict(Recipe(1)).keys() if kind == "vae" else set())):
        raise EchofoldError(f"{unknown[0]} is no option of a {kind} prior")
    dim, seed = whole_number("dim", dim, 0, _MOST_DIM), whole_number("seed", seed, 0, 2**32)
    if kind == "vae":
        chosen = Recipe(dim, seed=seed, emphasis=emphasis or "speech", **recipe)
        optional("torch", "train", "learning a VAE")
    examples, rate, delay_s = gather(
        responses,
        None if rate is None else whole_number("rate", rate, 1000, 384000),
        taps=None if taps is None else whole_number("taps", taps, 1, _MOST_TAPS),
        align=align,
        speakers=None if speakers is None else whole_number("speakers", speakers, 1, 1024),
        one_speaker_each=bool(one_speaker_each),
        high_pass_hz=high_pass_hz and number("high_pass_hz", high_pass_hz, 1, 1000),
    )
    if kind == "pca":
        prior = fit_pca(examples, rate, dim, emphasis=emphasis or "flat", seed=seed)
        return replace(prior, delay_s=delay_s)

    from echofold.training.vae import train_vae

    digest = hashlib.sha256(examples.mean().tobytes()).hexdigest()
    with nullcontext(work) if work else tempfile.TemporaryDirectory() as folder:
        claim(Path(folder), {**asdict(chosen), "rate": rate, "examples": digest}, [])
        checkpoint = Path(folder, "checkpoint.safetensors")
        prior = train_vae(
            examples, rate, chosen, checkpoint, lambda step, loss: progress(step / chosen.steps)
        )
    return replace(prior, delay_s=delay_s)
