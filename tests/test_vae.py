"""The VAE: its variants, its export to NumPy, and its training."""

import numpy as np
import pytest
import torch
from manifold_support import examples
from support import RATE

from echofold import EchofoldError, learn_prior
from echofold.priors import spectra
from echofold.priors.examples import Examples
from echofold.priors.variants import VARIANTS, paper_plan
from echofold.training import loop, vae
from echofold.training.vae_frames import by_head
from echofold.training.vae_recipe import Recipe

TABLE_1 = [42.5, 18.5, 5.0, 26.5, 12.5, 26.5, 12.5]


def drawn(mics=3, speakers=2):
    return np.random.default_rng(0).normal(size=(40, mics, speakers, 12)).astype(np.float32)


@pytest.mark.parametrize(("name", "millions"), list(zip(VARIANTS, TABLE_1, strict=True)))
def test_the_papers_widths_land_near_its_table(name, millions):
    found = paper_plan(VARIANTS[name], (2, 2, 2000), 500).parameters
    assert found == pytest.approx(millions * 1e6, rel=0.07)


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("name", VARIANTS)
def test_the_decoder_and_its_jacobian_are_pytorchs(name, paper):
    data, variant = Examples.of(drawn()), VARIANTS[name]
    recipe = Recipe(4, name, paper, components=500, width=12, emphasis="flat")
    frame, model = vae._built(data, RATE, recipe, None)
    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    bypass = None if paper else model.decoder.bypass.detach().numpy()
    decoder, latent = frame.decoder(model.decoder.exported(), bypass), torch.randn(4)
    assert not paper or sum(p.numel() for p in model.decoder.parameters()) == (
        paper_plan(variant, data.shape, 4).parameters
    )

    def flat(responses):
        return by_head(responses, variant.heads(3, 2)).swapaxes(0, 1).reshape(len(responses), -1)

    def back(outputs):
        if paper:
            return outputs * frame._scale
        features = np.moveaxis(outputs.reshape(len(outputs), *decoder.heads, -1), 0, 2)
        return flat(decoder.expand(features))

    centre = 0 if paper else flat(data.mean()[None])
    np.testing.assert_allclose(back(frame[np.arange(40)]) + centre, flat(drawn()), atol=1e-3)
    outputs = model.decoder(latent[None]).detach().numpy()
    np.testing.assert_allclose(
        flat(decoder(latent.numpy()[None])), back(outputs) + centre, atol=1e-3
    )
    slopes = torch.autograd.functional.jacobian(lambda z: model.decoder(z[None])[0], latent)
    np.testing.assert_allclose(
        flat(decoder.jacobian(latent.numpy())), back(slopes.numpy().T), atol=1e-3
    )


def test_a_vae_beats_pca_at_a_small_dimension_on_places_it_never_saw():
    options = {"dim": 6, "emphasis": "speech", "taps": 256}
    linear = learn_prior(examples(), RATE, **options)
    ours = learn_prior(examples(), RATE, kind="vae", steps=500, width=96, components=64, **options)
    speech_band = slice(spectra.FRAME_TAPS // 4)
    assert ours.leftover[..., speech_band].sum() < 0.75 * linear.leftover[..., speech_band].sum()


@pytest.mark.parametrize("paper", [False, True])
def test_training_resumes_exactly_and_follows_its_seed(tmp_path, monkeypatch, paper):
    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY_S", 0)
    options = {"kind": "vae", "dim": 3, "steps": 70, "batch": 8, "width": 8, "paper": paper}

    def stop(share):
        if share > 0.8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learn_prior(drawn(1, 1), RATE, work=tmp_path, progress=stop, **options)
    shares = []
    resumed = learn_prior(drawn(1, 1), RATE, work=tmp_path, progress=shares.append, **options)
    whole, other = (learn_prior(drawn(1, 1), RATE, seed=seed, **options) for seed in (0, 1))
    assert len(shares) == 20
    np.testing.assert_array_equal(resumed.spread(), whole.spread())
    assert not np.array_equal(other.spread(), whole.spread())
    with pytest.raises(EchofoldError, match="other settings"):
        learn_prior(2 * drawn(1, 1), RATE, work=tmp_path, **options)
