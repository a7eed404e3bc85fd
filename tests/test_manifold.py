"""The manifold filter: against the paper's equations, and on a listener in a room."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from manifold_support import TAPS, manifold, pca, random_prior, scene
from scipy import linalg
from support import RATE, over_db, speech, white

import echofold
from echofold import EchofoldError
from echofold.filters import manifold_latent
from echofold.filters.fdkf import Fdkf
from echofold.filters.protocol import Setup
from echofold.priors.pca import fit_pca
from echofold.priors.variants import VARIANTS
from echofold.scenes.binaural import Studio
from echofold.scores.echo import erle
from echofold.scores.paths import system_distance


def heard_through(responses, ref):
    paths = [
        [np.convolve(x, h)[: len(ref)] for x, h in zip(ref.T, m, strict=True)] for m in responses
    ]
    return np.ascontiguousarray(np.sum(paths, 1).T, np.float32)


def call(prior, samples=512):
    ref = white(samples / RATE, prior.shape[1], level_db=0).astype(np.float32)
    truth = prior.decoder(prior.latent_mean[None] + 0.5)[0]
    noise = white(samples / RATE, prior.shape[0], seed=1, level_db=-10).astype(np.float32)
    return heard_through(truth, ref) + noise, ref, truth


def transcription(prior, mic, ref, r, gamma, alpha, noise):
    mics, speakers, taps = prior.shape
    z, p = prior.latent_mean.astype(float), prior.latent_covariance.astype(float)
    q_delta, q_n = np.zeros_like(p), noise * np.eye(mics * r)
    padded, errors = np.pad(ref, [(taps - 1, 0), (0, 0)]), []
    for at in range(0, len(mic), r):
        row = [[padded[at + k : at + k + taps, j][::-1] for k in range(r)] for j in range(speakers)]
        x = linalg.block_diag(*[np.hstack(row)] * mics)  # 2
        v = prior.decoder.jacobian(z).reshape(len(z), -1).T
        e = mic[at : at + r].T.ravel() - x @ prior.decoder(z[None]).ravel()  # 6c
        q_n = alpha * q_n + (1 - alpha) * np.diag(e**2)
        k = p @ v.T @ x.T @ np.linalg.inv(x @ v @ p @ v.T @ x.T + q_n)  # 6a, 6b
        step = k @ e  # 6d
        q_delta = alpha * q_delta + (1 - alpha) * np.diag(step**2)
        z = gamma * (z + step)  # 6e, 5a
        p = gamma**2 * (np.eye(len(z)) - k @ x @ v) @ p + q_delta  # 6f, 5b
        errors.append(e.reshape(mics, r).T)
    return np.concatenate(errors), prior.decoder(z[None])[0]


@pytest.mark.parametrize("name", [*VARIANTS, "pca"])
def test_the_papers_filter_is_its_equations(name):
    responses = np.random.default_rng(0).normal(0, 0.3, (9, 2, 3, 40))
    prior = fit_pca(responses, RATE, 6) if name == "pca" else random_prior(VARIANTS[name])
    mic, ref, _ = call(prior)
    ours = manifold(prior, paper=True, step=16, steps=1, fading=0.99, smoothing=0.9, noise=5)
    errors, responses = transcription(prior, mic, ref, 16, 0.99, 0.9, 5)
    assert over_db(errors, ours.process(mic, ref) - errors) > 40
    assert system_distance(responses, ours.responses()) < -50


def test_the_gliding_latent_is_a_plain_kalman_filter(monkeypatch):
    monkeypatch.setattr(manifold_latent, "GLIDING", 3)
    rng = np.random.default_rng(0)
    latent = manifold_latent.Latent(rng.uniform(0.5, 2, 5).astype(np.float32), speed=2.0)
    kept, turned, damped = latent._transition(0.1)
    f = linalg.block_diag(np.diag(kept), np.diag(damped * kept[:3]))
    f[:3, 5:], f[5:, :3] = np.diag(turned), -np.diag(damped * turned)
    state, p = np.zeros(8), np.eye(8)
    for _ in range(10):
        rows, error = rng.normal(size=(4, 5)).astype(np.float32), rng.normal(size=4)
        latent.correct(latent.doubt(rows), np.ones(4, np.float32), error.astype(np.float32))
        latent.glide(0.1)
        latent.age(0.1)
        h = np.pad(rows, [(0, 0), (0, 3)])
        k = p @ h.T @ np.linalg.inv(h @ p @ h.T + np.eye(4))
        state, p = f @ (state + k @ error), f @ (p - k @ h @ p) @ f.T + np.eye(8) - f @ f.T
        np.testing.assert_allclose(latent.place, state[:5], atol=1e-3)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_default_filter_finds_the_responses_of_every_variant(name):
    prior = random_prior(VARIANTS[name])
    mic, ref, truth = call(prior, 4096)
    ours = manifold(prior)
    ours.process(mic, ref)
    assert system_distance(truth, ours.responses()) < -30


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 20), max_size=4), st.booleans(), st.integers(1, 3))
def test_the_output_does_not_depend_on_the_cuts(cuts, paper, speakers):
    prior = random_prior(VARIANTS["per-source"], 1, speakers, taps=70)
    mic, ref, _ = call(prior, 20 * 48)
    one, other = (manifold(prior, paper=paper, step=24, steps=2) for _ in range(2))
    pieces = zip(*(np.split(x, 48 * np.sort(cuts).astype(int)) for x in (mic, ref)), strict=True)
    out = np.concatenate([other.process(*piece) for piece in pieces])
    np.testing.assert_allclose(out, one.process(mic, ref), atol=2e-3)


def erle_of(adaptive, heard, from_s=0):
    out, late = adaptive.process(heard.mic, heard.ref), slice(round(from_s * RATE), None)
    return erle(heard.echo[late], (heard.mic - out)[late], RATE)


def test_it_follows_a_turning_head_better_than_the_paper_and_fdkf():
    heard, prior = scene(3.2, (-30, 30)), pca(100)
    setup = Setup(RATE, 2, 2, TAPS, prior)
    fdkf = max(erle_of(Fdkf(setup, fading=g, smoothing=0.95), heard) for g in (0.999, 0.9999))
    ours = erle_of(manifold(prior), heard)
    assert ours > fdkf + 5
    assert ours > erle_of(manifold(prior, paper=True), heard) + 3


def test_thinning_the_weak_rows_costs_nothing():
    heard = scene(1.6, (-15, 15), enr_db=15)
    assert erle_of(manifold(pca(100)), heard) > erle_of(manifold(pca(100), weak=0), heard) - 0.5


def test_a_prior_from_another_room_costs_little_and_stops_the_papers_filter():
    heard = scene(8, (40, 40), studio=Studio((3.4, 5, 2.4), 0.07, spacing_m=1.2))
    no_prior = erle_of(Fdkf(Setup(RATE, 2, 2, TAPS)), heard, 6)
    assert erle_of(manifold(pca(30)), heard, 6) > no_prior - 3
    assert erle_of(manifold(pca(30), paper=True), heard, 6) < no_prior - 10


def test_a_loud_talker_does_not_throw_it_off():
    heard = scene(3.2)
    talker = np.zeros_like(heard.mic)
    talker[2 * RATE :] = speech(1.2, "john", start_s=0.5)
    talker *= 3 * heard.echo.std() / talker[2 * RATE :].std()
    out = manifold(pca(100)).process(heard.mic + talker, heard.ref)
    assert over_db(heard.echo, out - talker - heard.noise, 2) > 18


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("level", [1e-4, 3e4])
def test_the_level_does_not_matter(paper, level):
    heard = scene(0.8)
    outs = [
        manifold(pca(30), paper=paper).process(heard.mic * g, heard.ref * g) / g for g in (1, level)
    ]
    assert over_db(heard.echo, outs[1] - outs[0]) > 35


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize(
    "kind", ["silence first", "no noise", "a tone", "muted", "ten times louder"]
)
def test_hard_signals_leave_it_finite_and_harmless(kind, paper):
    heard = scene(2.4, enr_db=200)
    ref, truth = heard.ref.copy(), heard.responses([0])[0] * (10 if "louder" in kind else 1)
    if kind == "a tone":
        ref[:] = np.sin(0.3 * np.arange(len(ref)))[:, None]
    ref[: RATE // 2] *= kind != "silence first"
    mic = heard_through(truth, ref)
    mic[:RATE] *= kind != "muted"
    out = manifold(pca(30), paper=paper).process(mic, ref)
    assert np.isfinite(out).all()
    assert paper or over_db(mic, out, 1.9) > 10


@pytest.mark.parametrize("paper", [False, True])
def test_one_response_is_a_prior(paper):
    heard = scene(0.8)
    prior = fit_pca(heard.responses([0]), RATE, 10)
    assert prior.dim == 0
    assert erle_of(manifold(prior, paper=paper), heard) > 25


def test_identify_takes_it_with_a_priors_file(tmp_path):
    heard = scene(2)
    pca(100).save(path := tmp_path / "prior.safetensors")
    track = echofold.identify(heard.mic, heard.ref, RATE, method="manifold", prior=path, delay_s=0)
    assert erle(heard.echo, track.echo, RATE) > 22
    assert system_distance(heard.responses([0])[0], track.responses[-1]) < -5


def test_refusals():
    audio = np.zeros((RATE, 2), np.float32)
    with pytest.raises(EchofoldError, match="needs a prior"):
        echofold.Canceller(RATE, method="manifold")
    with pytest.raises(EchofoldError, match=r"mics=2 and speakers=2 .* mics=1 and speakers=2"):
        echofold.identify(audio[:, 0], audio, RATE, method="manifold", prior=pca(30))
    with pytest.raises(EchofoldError, match="fading is a setting for paper=True"):
        manifold(pca(30), fading=0.9)


@pytest.mark.parametrize("gain", [0.1, 3, 30])
def test_the_volume_need_not_be_the_priors(gain):
    heard = scene(3.2)
    out = manifold(pca(100)).process(heard.mic * gain, heard.ref)
    assert over_db(heard.echo, out / gain - heard.noise, 2) > 22
