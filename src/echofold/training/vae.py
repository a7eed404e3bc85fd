"""Trains a β-VAE on responses, and keeps its decoder as a prior."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.priors import spectra
from echofold.priors.examples import Examples
from echofold.priors.pca import fit_pca
from echofold.priors.prior import Prior
from echofold.priors.variants import paper_plan, plan, variant_named
from echofold.training.loop import best_device, fit
from echofold.training.vae_frames import Components, Taps
from echofold.training.vae_model import Vae
from echofold.training.vae_recipe import Recipe

_PAPER_RATE, _PAPER_BETA, _PAPER_L2 = 1e-4, 1e-7, 1e-8
_RATE, _BETA = 3e-3, 1e-3
_HELD_OUT_EVERY = 16  # places, which measure what the decoder misses on responses that it never saw
_MOST_MEASURED = 1024
_STEPS_A_ROUND = 50  # between chances to save a checkpoint
_MOST_WEIGHTS = 1 << 30
_ENCODER_THINNER = 4  # than the decoder: its bypass does most of its work


def train_vae(
    examples: Examples,
    rate: int,
    recipe: Recipe,
    checkpoint: Path,
    report: Callable[[int, float], None],
    wide: Prior | None = None,
) -> Prior:
    """Resumes from `checkpoint`. `wide` is a PCA of the examples, if one is at hand."""
    device = best_device()
    with torch.random.fork_rng([]):
        torch.manual_seed(recipe.seed)
        frame, model = _built(examples, rate, recipe, wide)
    model.to(device)
    everything = np.arange(len(examples))
    places = everything // len(examples.mix)
    held = places % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1
    trained = everything[~held]

    def losses_at(first: int) -> Iterator[Tensor]:
        for step in range(first, first + _STEPS_A_ROUND):
            rng = np.random.default_rng([recipe.seed, step])
            batch = frame[rng.choice(trained, recipe.batch)]
            draws = rng.standard_normal((recipe.batch, model.dim), np.float32)
            with torch.autocast(device.type, torch.bfloat16, recipe.bfloat16):
                error, divergence = model(*(torch.as_tensor(a).to(device) for a in (batch, draws)))
            if recipe.paper:  # an example has unit energy, so its squared error is this mean
                matrices = (p.square().sum() for p in model.parameters() if p.ndim == 2)
                yield error + _PAPER_BETA * divergence + _PAPER_L2 * sum(matrices)
            else:
                yield error + _BETA * divergence

    if recipe.paper:
        nadam = torch.optim.NAdam(model.parameters(), _PAPER_RATE)
        fit(model, losses_at, recipe.steps, checkpoint, report, optimisers=[nadam], schedule=_flat)
    else:
        adam = torch.optim.AdamW(model.parameters(), _RATE, (0.9, 0.98), fused=True)
        fit(model, losses_at, recipe.steps, checkpoint, report, optimisers=[adam])

    with torch.no_grad():
        batches = (frame[some] for some in np.array_split(everything, -(-len(everything) // 1024)))
        encoded = [model.encode(torch.as_tensor(batch).to(device))[0].cpu() for batch in batches]
    bypass = model.decoder.bypass
    decoder = frame.decoder(
        model.decoder.exported(), None if bypass is None else bypass.detach().cpu().numpy()
    )
    latents = torch.cat(encoded).numpy()
    measured = everything[held] if held.any() else everything
    measured = np.random.default_rng(0).permutation(measured)[:_MOST_MEASURED]
    leftover = spectra.power(examples[measured] - decoder(latents[measured])) / len(measured)
    mean, covariance = _moments(latents)
    return Prior(rate, decoder, mean, covariance, leftover, examples.motion(latents))


def _built(
    examples: Examples, rate: int, recipe: Recipe, wide: Prior | None
) -> tuple[Taps | Components, Vae]:
    variant, dim = variant_named(recipe.variant), recipe.dim
    if recipe.paper:
        layers = paper_plan(variant, examples.shape, dim)
        if layers.parameters > _MOST_WEIGHTS:
            raise EchofoldError(
                f"this decoder would have {layers.parameters} weights, and the limit is "
                f"{_MOST_WEIGHTS}; use fewer taps, or a shared variant"
            )
        return Taps(examples, variant), Vae(layers, layers)

    size = max(recipe.components, 2 * dim)
    wide = wide or fit_pca(examples, rate, size, emphasis=recipe.emphasis, seed=recipe.seed)
    if not wide.dim:
        raise EchofoldError("these responses are all the same, so a VAE has nothing to learn")
    frame = Components(examples, variant, wide, size, recipe.emphasis)
    dim, heads = min(dim, wide.dim), int(np.prod(variant.heads(*examples.shape[:2])))
    decoder, encoder = (
        plan(variant, heads, dim, width, -(-width // min(heads, 2)), frame.width)
        for width in (recipe.width, -(-recipe.width // _ENCODER_THINNER))
    )
    directions = frame.directions[:dim]
    start = torch.tensor(np.linalg.pinv(directions.T)), torch.tensor(directions.T.copy())
    return frame, Vae(decoder, encoder, start)


def _moments(latents: Signal) -> tuple[Signal, Signal]:
    mean = latents.mean(0, dtype=np.float64).astype(np.float32)
    centred = latents - mean
    return mean, centred.T @ centred / max(len(latents) - 1, 1)


def _flat(step: int) -> float:
    return 1.0
