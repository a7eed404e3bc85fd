import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import white

from echofold import EchofoldError
from echofold.audio.geometry import PRESETS
from echofold.speech.beams import design
from echofold.speech.transducer import loss, model
from echofold.speech.transducer.emformer import Emformer
from echofold.speech.transducer.engine import TransducerEngine
from echofold.speech.transducer.features import Features, LogMels, mel_bands
from echofold.speech.transducer.loss import Target, transducer_loss
from echofold.speech.transducer.network import Transducer
from echofold.speech.transducer.search import Beam, Greedy
from echofold.speech.transducer.sizes import Sizes
from echofold.speech.transducer.units import Units
from echofold.transcripts.words import Word

SIZES = Sizes(5, 2, 16, 3, 2, 24, 8, 12, units=6, segment=3, left=4, right=2, memory=2)
QUICK = settings(max_examples=20, derandomize=True, deadline=None)


@pytest.fixture(scope="module")
def units():
    return Units.learn(["red box", "blue boxes", "a red cup"] * 9, 40)


@pytest.fixture(scope="module")
def babbler(units):
    """Untrained, so it says something about anything."""
    torch.manual_seed(0)
    network = Transducer(replace(SIZES, units=len(units.texts))).eval()
    with torch.no_grad():
        network.output.weight *= 60
        network.output.bias[0] += 8
    return model.Model(network, units, PRESETS["glasses5"], design().weights)


def every_path(lattice, target):
    """Minus the log of the sum over alignments, each one written out."""
    paths = []
    for times in itertools.combinations_with_replacement(range(target.frames), len(target.labels)):
        if np.all(target.earliest <= times) and np.all(times <= target.latest):
            labels = sum(lattice[t, u, target.labels[u]] for u, t in enumerate(times))
            waits = (lattice[t, sum(at <= t for at in times), 0] for t in range(target.frames))
            paths.append(labels + sum(waits))
    return -torch.stack(paths).logsumexp(0)


@given(st.integers(0, 2**16), st.sampled_from([0, 1, 9]), st.sampled_from([20, 2**24]))
@QUICK
def test_the_loss_and_its_gradient_are_those_of_every_path(seed, slack, chunk):
    rng, targets = np.random.default_rng(seed), []
    torch.manual_seed(seed)
    for frames, count in zip(rng.integers(1, 6, 3), rng.integers(0, 4, 3), strict=True):
        ends = np.sort(rng.integers(frames, size=count))
        targets.append(Target(rng.integers(1, 6, count), ends - slack, ends + slack, int(frames)))
    columns = max(len(target.labels) for target in targets) + 1
    inputs = [torch.randn(shape).requires_grad_() for shape in ((3, 6, 4), (3, columns, 4), (4, 6))]
    encoded, predicted, weights = inputs

    def join(heard, said):
        return ((heard + said).relu() @ weights).log_softmax(-1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loss, "_CHUNK", chunk)
        fast = transducer_loss(join, encoded, predicted, targets, 6)
    lattices = join(encoded[:, :, None], predicted[:, None])
    plain = torch.stack([every_path(*pair) for pair in zip(lattices, targets, strict=True)])
    torch.testing.assert_close(fast, plain)
    gradients = (torch.autograd.grad(each, inputs, torch.arange(1.0, 4)) for each in (fast, plain))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_the_loss_keeps_no_array_as_wide_as_the_vocabulary():
    network, kept = Transducer(replace(SIZES, units=9001)), []
    target = Target(np.arange(1, 30), np.zeros(29, int), np.full(29, 99), 100)
    encoded, predicted = (torch.randn(1, n, 12, requires_grad=True) for n in (100, 30))
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.numel()), lambda t: t):
        transducer_loss(network.join, encoded, predicted, [target], 9001)
    assert 0 < sum(kept) < 100 * 30 * 9001 / 500


def plain_emformer(emformer, frames):
    """The published equations, one segment and one head at a time."""
    sizes = emformer.sizes
    size, left, right = sizes.segment, sizes.left, sizes.right
    starts = range(0, len(frames) - right, size)
    blocks = [frames[at : at + size + right] for at in starts]
    memory = torch.stack([block[:size].mean(0) for block in blocks])
    for layer, nearness in zip(emformer.layers, emformer.nearness.split(2, 1), strict=True):
        centres = layer.before(torch.cat([block[:size] for block in blocks]))
        outputs, summaries = [], []
        for n, (at, block) in enumerate(zip(starts, blocks, strict=True)):
            bank, past = memory[max(n - sizes.memory, 0) : n], centres[max(at - left, 0) : at]
            normed = layer.before(block)
            keys, values = layer.pair(torch.cat([bank, past, normed])).chunk(2, 1)
            queries = layer.query(torch.cat([normed, normed[:size].mean(0, keepdim=True)]))
            asked_at = torch.tensor([*range(size + right), size // 2])[:, None]
            apart = torch.arange(-len(past), size + right) - asked_at + left + size + right
            bias = nearness[torch.nn.functional.pad(apart, (len(bank), 0), value=-1)]
            bias[-1, : len(bank)] = -torch.inf
            heads = [
                (q @ k.T / q.shape[1] ** 0.5 + bias[..., h]).softmax(1) @ v
                for h, (q, k, v) in enumerate(
                    zip(*(x.chunk(sizes.heads, 1) for x in (queries, keys, values)), strict=True)
                )
            ]
            mixed = layer.mix(torch.cat(heads, 1))
            block = block + mixed[:-1]
            outputs.append(layer.after(block + layer.feed_forward(block)))
            summaries.append(mixed[-1])
        blocks, memory = outputs, torch.stack(summaries)
    return torch.cat([block[:size] for block in blocks])


@given(st.integers(1, 4), st.integers(0, 5), st.integers(0, 3), st.integers(0, 3))
@QUICK
@torch.no_grad()
def test_the_emformer_follows_its_equations(segment, left, right, memory):
    torch.manual_seed(0)
    emformer = Emformer(replace(SIZES, segment=segment, left=left, right=right, memory=memory))
    emformer.nearness.normal_()
    frames = torch.randn(6 * segment + right, 16)
    torch.testing.assert_close(emformer(frames[None])[0][0], plain_emformer(emformer, frames))


@given(st.lists(st.integers(1, 3), min_size=2, max_size=8))
@QUICK
@torch.no_grad()
def test_streaming_gives_the_whole_utterance_output(counts):
    torch.manual_seed(0)
    network, context, parts = Transducer(SIZES).eval(), None, []
    features = 3 * torch.randn(2, SIZES.feature_frames(sum(counts)), 5, 80)
    for done, count in zip(np.cumsum([0, *counts]), counts, strict=False):
        block = features[:, 18 * done :][:, : SIZES.feature_frames(count)]
        encoded, context = network.encode(block, context)
        parts.append(encoded)
        assert [tuple(pair.shape) for pair in context.pairs] == [(2, 6, 32)] * 3
    torch.testing.assert_close(torch.cat(parts, 1), network.encode(features)[0])


def test_features_are_each_beams_log_mels():
    weights, audio = design().weights, white(0.1, 5)
    stream = LogMels(weights)
    features = np.concatenate([stream.feed(block) for block in np.split(audio, [1, 450, 450, 999])])
    spectrum = np.fft.rfft(audio[480:880] * np.hanning(402)[1:-1, None], 512, axis=0)
    assert features.shape == (8, 5, 80) and mel_bands().any(0).all()
    plain = np.log(np.abs((weights * spectrum).sum(2)) ** 2 @ mel_bands())
    np.testing.assert_allclose(features[3], plain, atol=1e-3)


def test_the_networks_features_are_blind_to_gain_and_to_cuts():
    weights, audio = design().weights, white(0.5, 5)
    audio[3000:5000] = 0
    mels, stream = LogMels(weights).feed(audio), Features(weights)
    features = np.concatenate([stream.feed(30 * block) for block in np.split(audio, [450, 4000])])
    np.testing.assert_allclose(features[:, 1:], mels[:, 1:] - mels[:, :1], atol=0.01)
    usual = np.average(mels[:11, 0], 0, np.exp(np.arange(11) / 300))
    np.testing.assert_allclose(features[10, 0], (mels[10, 0] - usual) / 2.5, atol=0.01)
    assert not features[20:28].any() and features[35].all()


def test_labels_are_in_order_of_word_ends_with_a_token_at_each_change(units):
    words = [Word("red", "self", 0, 1), Word("box", "self", 1, 2), Word("cup", "self", 2, 4)]
    labels = units.serialise([*words, Word("blue", "other", 0.5, 3)])
    assert (
        "".join(units.texts[unit] for unit, _ in labels) == "<self>red▁box▁<other>blue▁<self>cup▁"
    )


def searched(search, encoded):
    found = [e for frame, one in enumerate(encoded) for e in search.step(one, frame)]
    return tuple(emission.unit for emission in found + search.finish())


@torch.no_grad()
def test_a_wide_beam_finds_the_likeliest_labels_where_greedy_does_not():
    greedy_right = []
    for seed in range(6):
        torch.manual_seed(seed)
        network = Transducer(replace(SIZES, units=3)).eval()
        encoded = 2 * torch.randn(3, 12)
        options = [labels for n in range(6) for labels in itertools.product((1, 2), repeat=n)]
        targets = [
            Target(np.array(o), np.zeros(len(o), int), np.full(len(o), 2), 3) for o in options
        ]
        predicted, _ = network.predictor(loss.padded_labels(targets, encoded.device)[:, :-1])
        losses = transducer_loss(network.join, encoded.expand(63, 3, 12), predicted, targets, 3)
        assert searched(Beam(network, 64), encoded) == options[losses.argmin()]
        greedy_right.append(searched(Greedy(network), encoded) == options[losses.argmin()])
    assert not all(greedy_right)


@pytest.mark.parametrize("beam", [1, 4])
def test_words_do_not_depend_on_the_blocks_and_carry_their_true_delay(babbler, beam):
    audio = white(3, 5) * np.sin(np.arange(48000) / 900)[:, None] ** 4
    engine = TransducerEngine(babbler, "glasses5", beam)
    whole = engine.feed(audio) + engine.finish()
    engine, words = TransducerEngine(babbler, "glasses5", beam), []
    for end in range(80, len(audio) + 1, 80):
        words += (new := engine.feed(audio[end - 80 : end]))
        assert all(word.start <= word.end <= word.emitted == end / 16000 for word in new)
    assert len(words) > 3
    assert words + engine.finish() == whole


@torch.no_grad()
def test_the_beam_holds_only_recent_units(babbler):
    torch.manual_seed(0)
    search, count = Beam(babbler.network, 4), 0
    for frame in range(150):
        count += len(search.step(torch.randn(12), frame))
        assert all(e.frame > frame - 8 for guess in search._guesses for e in guess.pending)
    assert count > 20


def test_a_model_comes_back_from_its_file(babbler, tmp_path):
    model.save(path := tmp_path / "model.safetensors", replace(babbler, lag_s=np.float64(0.1)))
    loaded = TransducerEngine(path, "glasses5").model
    assert (loaded.units.texts, loaded.lag_s) == (babbler.units.texts, 0.1)
    assert loaded.geometry == babbler.geometry and np.array_equal(loaded.beams, babbler.beams)
    torch.testing.assert_close(
        loaded.network.state_dict(), babbler.network.state_dict(), rtol=1e-3, atol=1e-6
    )


@pytest.mark.parametrize(
    ("metadata", "tensors", "message"),
    [
        ({"format": "echofold-suppressor"}, {}, "does not hold a trained transducer"),
        ({"version": "2"}, {}, "version 2, but this release reads version 1"),
        ({"sizes": json.dumps({"layers": 10**9})}, {}, "damaged: layers must be"),
        ({"geometry": "[]"}, {}, "damaged"),
        ({}, {"units": torch.ones(9, dtype=torch.uint8)}, "damaged"),
        ({}, {"network.output.bias": torch.zeros(3)}, "damaged"),
        ({}, {"network.output.bias": torch.tensor([np.nan])}, "not finite"),
    ],
)
def test_a_bad_model_file_is_refused(babbler, metadata, tensors, message, tmp_path):
    model.save(path := tmp_path / "model.safetensors", babbler)
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() | metadata
    tensors = safetensors.torch.load(path.read_bytes()) | tensors
    path.write_bytes(safetensors.torch.save(tensors, metadata))
    with pytest.raises(EchofoldError, match=message):
        TransducerEngine(path, "glasses5")


def test_the_engine_names_what_it_lacks(babbler):
    for missing in (None, "whisper-base.en"):
        with pytest.raises(EchofoldError, match="echofold train transducer"):
            TransducerEngine(missing, "glasses5")
    with pytest.raises(EchofoldError, match=r"trained for glasses5 .* aria"):
        TransducerEngine(babbler, "aria")
    with pytest.raises(EchofoldError, match="2 channels"):
        TransducerEngine(babbler, "glasses5").feed(white(0.1, 2))
