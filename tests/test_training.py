import numba
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support import RATE, command

from echofold import Canceller, EchofoldError
from echofold.compiled import lanes
from echofold.echo.suppressor import features, network, weights
from echofold.scenes.calls import random_call
from echofold.scenes.demo import VOICES
from echofold.scenes.speech import Corpus, audio_files
from echofold.training import loop, suppressor_data
from echofold.training.suppressor import Recipe, train_suppressor
from echofold.training.suppressor_model import SuppressorModel

VOICE = Corpus(audio_files([VOICES]))


def test_the_compiled_network_matches_pytorch(tmp_path):
    torch.manual_seed(0)
    model = SuppressorModel()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_((2 * parameter).bfloat16())  # as the kernel stores them
    weights.save(tmp_path / "w.safetensors", model.export(), {})
    inputs = torch.randn(1, 30, features.INPUTS) / 2
    gains, speaking = (out[0].detach().numpy() for out in model(inputs)[:2])

    run = numba.njit(lambda *arguments: network.run(arguments[0], arguments[1], arguments[2]))
    net, seen = (
        network.new_network(weights.load(tmp_path / "w.safetensors")),
        features.new_features(),
    )
    logits = lanes.zeros((features.BAND_GROUPS,), lanes.REAL)
    for frame, values in enumerate(inputs[0].numpy()):
        seen.flat[:] = values
        assert run(net, seen, logits) == pytest.approx(speaking[frame], abs=2e-3)
        assert_allclose(lanes.unpack(logits), gains[frame], atol=5e-3)


def test_the_stored_sums_give_the_error_of_any_gain():
    rng = np.random.default_rng(0)
    output, target = rng.normal(size=(2, 5, features.BINS)) * np.exp(
        6j * rng.random((2, 5, features.BINS))
    )
    target /= np.sqrt(np.mean(np.abs(target) ** 2))
    sums, gain = suppressor_data._sums(output, target, target), 0.4
    for index, exponent in enumerate(suppressor_data.EXPONENTS):
        ours, theirs = (x * np.abs(x) ** (exponent - 1) for x in (gain * output, target))
        expected = np.sum(np.abs(ours - theirs) ** 2 - np.abs(theirs) ** 2)
        power, along, _ = sums[:, index].sum((0, 2))
        assert gain ** (2 * exponent) * power - 2 * gain**exponent * along == pytest.approx(
            expected, rel=2e-3
        )


@pytest.mark.parametrize("seed", range(12))
def test_a_call_is_seeded_bounded_and_labelled(seed):
    call, again = (random_call(np.random.default_rng(seed), VOICE, 4, RATE) for _ in range(2))
    assert_array_equal(call.mic, again.mic)
    assert max(np.abs(call.mic).max(), np.abs(call.ref).max()) <= 1 + 1e-9
    frames = suppressor_data.example(call)
    assert np.isfinite(frames["features"]).all()
    assert np.isfinite(frames["sums"]).all()
    silent = np.abs(call.talker).reshape(len(frames), -1).max(1) < 1e-9
    assert not frames["speaking"][: np.append(silent, False).argmin()].any()


def test_an_interrupted_run_ends_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY_S", 0)
    recipe, losses = Recipe(hours=0.01, steps=8, seed=3, bfloat16=False), []

    def train(name, progress):
        train_suppressor(
            [VOICES], tmp_path / f"{name}.safetensors", tmp_path / name, recipe, 1, progress
        )
        return weights.read(tmp_path / f"{name}.safetensors")

    def interrupt(what, share):
        if "loss" in what and share == 7 / 8:
            raise KeyboardInterrupt

    unbroken = train("unbroken", lambda what, share: losses.extend(what.split("loss ")[1:]))
    assert float(losses[-1]) < float(losses[0])
    with pytest.raises(KeyboardInterrupt):
        train("broken", interrupt)
    assert not (tmp_path / "broken.safetensors").exists()
    shares = []
    resumed = train("broken", lambda what, share: shares.append(share))
    assert shares == [6 / 8, 7 / 8, 1]
    for name, tensor in unbroken.items():
        assert_array_equal(resumed[name], tensor)

    with pytest.raises(EchofoldError, match="another seed"):
        train_suppressor(
            [VOICES],
            tmp_path / "w.safetensors",
            tmp_path / "broken",
            Recipe(0.01, 8, 4, False),
            1,
            print,
        )


def test_the_command_writes_weights_that_a_canceller_takes(tmp_path):
    output = tmp_path / "mine.safetensors"
    done = command(
        "train", "suppressor", VOICES, "-o", output, "--hours", 0.01, "--steps", 2, "--jobs", 2
    )
    assert done.returncode == 0, done.stderr
    assert Canceller(RATE, weights=output).process(np.ones(400), np.zeros(400))[-1] == 1
    (tmp_path / "none").mkdir()
    assert (
        "holds no audio files"
        in command("train", "suppressor", tmp_path / "none", "-o", output).stderr
    )
