"""Priors: PCA, their sources, and their file."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from manifold_support import examples, random_prior
from support import RATE, command, echo_of, white

import echofold
from echofold import EchofoldError, learn_prior, load_prior
from echofold.audio import responses
from echofold.audio.responses import Responses
from echofold.priors import pca, spectra
from echofold.priors.align import advanced, shifts
from echofold.priors.examples import Examples, load_examples, save_examples
from echofold.priors.variants import VARIANTS
from echofold.scenes.rooms import Room
from echofold.scores.paths import system_distance


def decaying(count, mics=2, speakers=2, taps=48):
    drawn = np.random.default_rng(count).normal(size=(count, mics, speakers, taps))
    return (drawn * np.exp(-np.arange(taps) / 6) + 0.1).astype(np.float32)


def gram(rows):
    flat = rows.reshape(len(rows), -1).astype(float)
    return flat.T @ flat


def path_of(rate=RATE):
    return Room(0.05).response(rate, 2).T[:, None].astype(np.float32)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(2, 150), st.integers(1, 3), st.integers(1, 2), st.integers(1, 40))
def test_a_full_pca_holds_the_mean_and_the_covariance(count, mics, speakers, taps):
    data = decaying(count, mics, speakers, taps)
    prior = learn_prior(data, RATE, dim=300)
    assert prior.shape == (mics, speakers, taps) and prior.dim < count
    np.testing.assert_allclose(prior.mean, data.mean(0), atol=1e-5)
    np.testing.assert_allclose(gram(prior.spread()), np.cov(data.reshape(count, -1).T), atol=1e-4)


@pytest.mark.parametrize("exact_up_to", [1500, 0])
def test_the_leftover_is_what_the_best_subspace_misses(monkeypatch, exact_up_to):
    monkeypatch.setattr(pca, "_EXACT_UP_TO", exact_up_to)
    data = decaying(400)
    missed = np.linalg.eigvalsh(np.cov(data.reshape(400, -1).T))[:-10].sum()
    leftover = pca.fit_pca(data, RATE, 10).leftover
    energy = (2 * leftover.sum() - leftover[..., [0, -1]].sum()) / (2 * spectra.FRAME_TAPS)
    assert energy == pytest.approx(missed, rel=0.02)


def test_mixtures_give_the_prior_of_the_responses_spelled_out():
    small = Examples(examples().parts[:5, ..., 100:160], examples().mix[3:20])
    plain = small[np.arange(len(small))]
    np.testing.assert_allclose(small.mean(), plain.mean(0), atol=1e-6)
    np.testing.assert_allclose(gram(small.deviations()), np.cov(plain.reshape(85, -1).T), atol=1e-6)
    prior = pca.fit_pca(small, RATE, 85)
    steps = np.diff(plain.reshape(5, 17, -1), axis=1).reshape(80, -1)
    basis = prior.spread().reshape(prior.dim, -1)
    np.testing.assert_allclose(basis.T @ prior.latent_motion @ basis, gram(steps) / 80, atol=1e-5)


def test_speech_emphasis_spends_the_dimensions_on_low_frequencies():
    some = Examples(examples().parts[:20], examples().mix)
    flat, speech = (pca.fit_pca(some, RATE, 20, emphasis=e).leftover for e in ("flat", "speech"))
    assert speech[..., :8].sum() < 0.6 * flat[..., :8].sum()
    assert flat.sum() < speech.sum()


def test_lining_up_is_finer_than_a_sample_and_keeps_the_delay_between_microphones():
    path = np.pad(path_of(), [(0, 0), (0, 0), (0, 300)])
    late = np.stack([advanced(path, -by) for by in (0, 3.3, 50.7, 200.1)])
    found = np.stack(list(map(advanced, late, shifts(late, RATE))))
    assert system_distance(found[:1], found).max() < -40


def test_results_of_identify_are_lined_up_by_default():
    ref = white(2)
    tracks = [
        echofold.identify(echo_of(ref, delay_s=s, rt60_s=0.05), ref, RATE, taps=1200, delay_s=d)
        for s, d in ((0.004, 0), (0.0131, 0), (0.2, 0.19))
    ]
    prior, apart = (learn_prior(tracks, RATE, align=align) for align in (None, False))
    assert np.square(prior.spread()).sum() < 0.01 * np.square(prior.mean).sum()
    assert np.square(apart.spread()).sum() > np.square(apart.mean).sum()
    assert (prior.delay_s, apart.delay_s) == (None, 0)
    assert learn_prior(tracks[2]).delay_s == pytest.approx(0.194, abs=0.001)


@pytest.mark.parametrize("suffix", [".wav", ".WAV", ".flac", ".npz", ".sofa"])
def test_a_folder_of_files_gives_the_prior_of_the_array(tmp_path, suffix):
    data = decaying(4) / 8
    for index, one in enumerate(data):
        path = tmp_path / f"{index}{suffix}"
        if suffix in (".npz", ".sofa"):
            responses.write(path, Responses(one[None], RATE, np.zeros(1, int)))
        else:
            soundfile.write(path, one.reshape(4, -1).T, RATE, "PCM_24")
    (tmp_path / "notes.txt").write_text("not a response")
    ours, plain = learn_prior(tmp_path, speakers=2), learn_prior(data, RATE)
    np.testing.assert_allclose(ours.mean, plain.mean, atol=1e-6)
    np.testing.assert_allclose(gram(ours.spread()), gram(plain.spread()), atol=1e-6)


def test_another_rate_keeps_the_gain_and_the_delay():
    time_s = np.arange(1200) / 48000 - 0.01
    pulse = (np.sinc(4000 * time_s) * np.hanning(1200))[None, None, None]
    prior = learn_prior(Responses(pulse, 48000, np.zeros(1, int)), RATE)
    assert system_distance(3 * pulse[0, ..., ::3], prior.mean) < -50


def test_files_can_be_the_loudspeakers_of_one_set():
    data = decaying(6)
    prior = learn_prior([data[:, :, :1], data[:, :, 1:]], RATE, one_speaker_each=True, taps=30)
    np.testing.assert_allclose(prior.mean, data.mean(0)[..., :30], atol=1e-6)


def test_the_high_pass_removes_an_offset():
    rumbling = np.pad(path_of(), [(0, 0), (0, 0), (0, 2000)]) + 0.01
    mean = learn_prior(rumbling[None], RATE, high_pass_hz=100).mean
    assert np.abs(mean[..., 2000:]).max() < 1e-4
    assert np.square(mean).sum() == pytest.approx(np.square(path_of()).sum(), rel=0.1)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (np.ones((3, 4)), {}, r"shaped \(count, mics, speakers, taps\)"),
        (np.full((2, 1, 1, 4), np.nan), {}, "NaN"),
        (np.zeros((2, 1, 1, 4)), {}, "all zero"),
        ([], {}, "no responses"),
        ([decaying(2), decaying(2, mics=1)], {}, r"\(1, 2\), but an array has \(2, 2\)"),
        (decaying(2), {"rate": None}, "need their rate"),
        (decaying(2), {"kind": "ica"}, "pca or vae"),
        (decaying(2), {"dim": -1}, "dim must be"),
        (decaying(2), {"steps": 5}, "steps is no option of a pca prior"),
        (decaying(2), {"emphasis": "music"}, "emphasis must be one of"),
        (decaying(2), {"kind": "vae", "variant": "per-ear"}, "variant must be one of"),
        ("missing.sofa", {}, "does not exist"),
    ],
)
def test_bad_input_is_named(given, options, message):
    with pytest.raises(EchofoldError, match=message):
        learn_prior(given, **{"rate": RATE, **options})


@pytest.mark.parametrize("name", VARIANTS)
def test_the_file_keeps_everything(tmp_path, name):
    prior = dataclasses.replace(random_prior(VARIANTS[name]), delay_s=0.25)
    prior.save(path := tmp_path / "prior.safetensors")
    loaded, latent = load_prior(path), np.ones((1, 3), np.float32)
    assert (loaded.rate, loaded.shape, loaded.delay_s) == (RATE, (2, 3, 40), 0.25)
    np.testing.assert_array_equal(loaded.decoder(latent), prior.decoder(latent))
    np.testing.assert_array_equal(loaded.spread(), prior.spread())


def rewritten(path, change):
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()
    tensors = safetensors.numpy.load_file(path)
    change(tensors, metadata)
    safetensors.numpy.save_file(tensors, path, metadata)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, m: m.update(version="2"), "format version 2"),
        (lambda t, m: m.update(format="other"), "does not hold a prior"),
        (lambda t, m: t.pop("basis"), "lacks 'basis'"),
        (lambda t, m: t.update(offset=t["offset"] * np.nan), "offset is not float32"),
        (lambda t, m: t.update(leftover=t["leftover"][:1]), "do not agree"),
        (lambda t, m: t.update(latent_covariance=2 - np.eye(3, dtype="f4")), "not a covariance"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, change, message):
    random_prior(VARIANTS["per-all"]).save(path := tmp_path / "prior.safetensors")
    rewritten(path, change)
    with pytest.raises(EchofoldError, match=message):
        load_prior(path)


FACTS = st.recursive(st.none() | st.integers(-2, 4) | st.floats() | st.text(max_size=2), st.lists)


@settings(
    max_examples=150, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
@given(st.data(), st.booleans())
def test_no_file_crashes_the_readers(tmp_path, data, is_prior):
    path = tmp_path / "fuzzed.safetensors"
    if is_prior:
        random_prior(VARIANTS["per-mic"]).save(path)
    else:
        save_examples(path, Examples.of(decaying(3)), RATE, np.zeros((3, 3)))

    def change(tensors, metadata):
        name = data.draw(st.sampled_from(sorted([*tensors, *metadata])))
        if name in tensors:
            tensors[name] = np.ones(data.draw(st.lists(st.integers(0, 3), max_size=5)), "f4")
        else:
            metadata[name] = json.dumps(data.draw(FACTS))

    rewritten(path, change)
    if data.draw(st.integers(0, 9)) == 9:
        path.write_bytes(path.read_bytes()[: data.draw(st.integers(0, 2000))])
    try:
        prior = load_prior(path) if is_prior else pca.fit_pca(*load_examples(path), 2)
    except EchofoldError:
        return
    assert prior.spread().shape == (prior.dim, *prior.shape)


def test_a_pca_is_learned_and_a_vae_used_with_no_pytorch(tmp_path):
    random_prior(VARIANTS["per-path"]).save(path := tmp_path / "prior.safetensors")
    script = """
import sys
sys.modules["torch"] = None
import echofold, numpy as np
from echofold.filters.manifold import Manifold, Setup
learned = echofold.learn_prior(np.eye(8).reshape(8, 1, 1, 8), 16000)
prior = echofold.load_prior(sys.argv[1])
filter = Manifold(Setup(16000, *prior.shape, prior), paper=True)
print(learned.dim, filter.process(np.ones((256, 2), "f4"), np.ones((256, 3), "f4")).shape)
"""
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.stdout == "7 (256, 2)\n", done.stderr


def test_the_commands_simulate_a_set_and_learn_from_it(tmp_path):
    simulated, path = tmp_path / "set.safetensors", tmp_path / "prior.safetensors"
    small = "--places", 4, "--azimuths", 6, "--taps", 300, "--order", 3, "--speakers", 3
    assert "24 responses" in command("simulate", "dataset", *small, "-o", simulated).stderr
    assert "also an input" in command("learn", simulated, "-o", simulated).stderr
    assert command("learn", simulated, "--dim", 9, "-o", path).returncode == 0
    prior = load_prior(path)
    assert (prior.dim, prior.shape) == (9, (2, 3, 300))
    np.testing.assert_array_equal(prior.mean, load_examples(simulated)[0].mean())
