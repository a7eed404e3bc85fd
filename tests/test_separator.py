"""The separator's stream, its weights file and its training."""

import numpy as np
import pytest
import safetensors.torch
import torch
from support import over_db
from talk import GLASSES, mixture, scene, write_corpus

from echofold import EchofoldError
from echofold.audio.geometry import Geometry
from echofold.scenes.conversation_files import Material
from echofold.speech import frames, weights
from echofold.speech.features import Features
from echofold.speech.separator import Separator
from echofold.training import loop, separator
from echofold.training.separator import Recipe, train_separator

THREE = Geometry(((0.1, 0.05, 0.03), (0.1, -0.05, 0.03), (0.0, 0.09, 0.03)))


def test_frames_add_up_to_the_audio():
    mic = mixture()[: 40 * frames.HOP]
    inner = mic[frames.HOP : -frames.HOP]
    again = frames.synthesise(frames.analyse(mic))
    assert over_db(inner, again - inner) > 45  # all but the bin at 8 kHz


def test_the_features_are_each_bands_covariance_over_its_power():
    basis, spectra = weights.load(None, GLASSES).basis, frames.analyse(mixture()[16000:20000])
    beams, whitened = np.split(np.einsum("fcm,tfm->tfc", basis, spectra), [5], 2)
    outer = np.einsum("tfi,tfj->tfij", whitened, whitened.conj())
    outer, powers = (np.add.reduceat(x, frames.EDGES[:-1], 1) for x in (outer, abs(beams) ** 2))
    band = np.einsum("tkii->tk", outer).real[..., None] / 5
    ours = Features(basis)(spectra)
    expected = (outer.real + outer.imag) / band[..., None] - np.eye(5)
    np.testing.assert_allclose(ours[..., :25], expected.reshape(*band.shape[:2], 25), atol=1e-3)
    np.testing.assert_allclose(ours[..., 25:30], np.log(powers / band + 1e-4) / 2 + 0.5, atol=1e-3)


def test_the_network_is_causal_and_deaf_to_gain():
    network, basis, _ = weights.load(None, GLASSES)
    spectra = frames.analyse(mixture()[16000:40000])

    def outputs(parts):
        features, state = Features(basis), {}
        each = [network(torch.from_numpy(features(part))[:, None], state) for part in parts]
        return [torch.cat(output) for output in zip(*each, strict=True)]

    cut = outputs(np.split(1000 * spectra, [1, 31]))
    torch.testing.assert_close(cut, outputs([spectra]), atol=1e-2, rtol=1e-3)


def test_each_talker_is_separated_from_the_rest():
    mic = mixture("self", "other", "bystander", "noise")
    stream = Separator(GLASSES)
    steps = np.split(mic, range(stream.step_samples, len(mic), stream.step_samples))[:-1]
    audio, speech = map(np.concatenate, zip(*map(stream.process, steps), strict=True))
    audio = audio[stream.latency :]
    overlap = slice(round(5.7 * 16000), round(6.7 * 16000))
    for talker, who in enumerate(("self", "other")):
        alone = scene()[who][overlap, 0]
        assert np.corrcoef(audio[overlap, talker], alone)[0, 1] > 0.7
    assert np.corrcoef(mic[overlap, 0], scene()["other"][overlap, 0])[0, 1] < 0.4
    for seconds, expected in ((3, [0, 1]), (6, [1, 1]), (10, [1, 0])):
        assert speech[round(seconds / frames.FRAME_S)].round().tolist() == expected


def test_weights_are_small_and_say_what_is_wrong_with_them(tmp_path):
    assert weights.SHIPPED.stat().st_size < 5e6
    with pytest.raises(EchofoldError, match="echofold train separator --array"):
        weights.load(None, THREE)
    tensors, path = safetensors.torch.load_file(weights.SHIPPED), tmp_path / "w.safetensors"
    with safetensors.safe_open(weights.SHIPPED, "pt") as file:
        metadata = file.metadata()
    for changed, notes, cause in [
        ({}, {"format": "other"}, "does not hold the weights of a separator"),
        ({}, {"version": "2"}, "format version 2"),
        ({}, {"places": "[1]"}, "damaged"),
        ({"inlet": torch.zeros(3)}, {}, "damaged"),
        ({"inlet": tensors["inlet"] / 0}, {}, "not finite"),
    ]:
        safetensors.torch.save_file(tensors | changed, path, metadata | notes)
        with pytest.raises(EchofoldError, match=cause):
            weights.load(path, GLASSES)
    path.write_bytes(weights.SHIPPED.read_bytes()[:9000])
    with pytest.raises(EchofoldError, match="cannot read"):
        weights.load(path, GLASSES)


def test_training_for_a_new_array_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY_S", 0)
    for name, value in {"_FIRST_SHARDS": 1, "_STRETCH": 16, "_ROUND": 1}.items():
        monkeypatch.setattr(separator, name, value)
    one_round = separator._Stage._round
    monkeypatch.setattr(separator._Stage, "_round", lambda *given: [next(one_round(*given))])
    material = Material((write_corpus(tmp_path / "speech"),), THREE)
    recipe = Recipe(2, 2, 1, 1.0, ("stft-rls",), 0, False)

    def train(name, progress=lambda what, share: None):
        train_separator(
            material, tmp_path / name, tmp_path / f"{name}.work", recipe, progress, jobs=1
        )
        return weights.load(tmp_path / name, THREE).network.state_dict()

    def interrupt(what, share):
        if what.startswith("aware") and share == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("resumed", interrupt)
    resumed, straight = train("resumed"), train("straight")
    torch.testing.assert_close(resumed, straight, atol=0, rtol=0)
    unaware = weights.load(tmp_path / "straight.work/unaware.safetensors", THREE).network
    assert not torch.equal(unaware.inlet, straight["inlet"])
