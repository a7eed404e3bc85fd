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
from echofold.speech import network, weights
from echofold.speech.separator import Separator
from echofold.training import loop, separator
from echofold.training.separator import Recipe, train_separator

THREE = Geometry(((0.1, 0.05, 0.03), (0.1, -0.05, 0.03), (0.0, 0.09, 0.03)))


def spectra_of(mic):
    return network.analyse(torch.from_numpy(mic).T[None])


def test_frames_add_up_to_the_audio():
    mic = mixture()[: 40 * network.HOP]
    again = network.synthesise(spectra_of(mic)[:, 0, :, 0]).numpy()
    inner = mic[network.HOP : -network.HOP, 0]
    assert over_db(inner, again - inner) > 45  # all but the bin at 8 kHz


def test_the_network_is_causal_and_deaf_to_gain():
    trained, spectra = weights.load(None, GLASSES).network, spectra_of(mixture()[16000:40000])
    whole, logits = trained(spectra, {})
    state = {}
    parts = [trained(1000 * part, state) for part in spectra.split([1, 30, len(spectra) - 31])]
    pieces, their_logits = (torch.cat(each) for each in zip(*parts, strict=True))
    torch.testing.assert_close(pieces / 1000, whole, atol=1e-4 * whole.abs().max(), rtol=1e-3)
    torch.testing.assert_close(their_logits, logits, atol=1e-2, rtol=1e-3)


def test_each_talker_is_separated_from_the_rest():
    mic = mixture("self", "other", "bystander", "noise")
    audio, speech = Separator(GLASSES).process(mic)
    audio = audio[network.HOP :]
    overlap = slice(round(5.7 * 16000), round(6.7 * 16000))
    for talker, who in enumerate(("self", "other")):
        alone = scene()[who][overlap, 0]
        assert np.corrcoef(audio[overlap, talker], alone)[0, 1] > 0.7
    assert np.corrcoef(mic[overlap, 0], scene()["other"][overlap, 0])[0, 1] < 0.4
    for seconds, expected in ((3, [0, 1]), (6, [1, 1]), (10, [1, 0])):
        assert speech[round(seconds / network.FRAME_S)].round().tolist() == expected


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
        ({"voiced": torch.zeros(3)}, {}, "damaged"),
        ({"voiced": tensors["voiced"] / 0}, {}, "not finite"),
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
    assert not torch.equal(unaware.outlet.shared, straight["outlet.shared"])
