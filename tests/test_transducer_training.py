import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from support import command, speech
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from echofold import EchofoldError
from echofold.audio import files
from echofold.audio.geometry import PRESETS as ARRAYS
from echofold.scenes.conversations import Settings
from echofold.scores.words import score
from echofold.speech.beams import design
from echofold.speech.transducer import model
from echofold.speech.transducer.decoder import Decoder
from echofold.speech.transducer.network import Transducer
from echofold.speech.transducer.sizes import FIRST_END_S, FRAME_S, Sizes
from echofold.speech.transducer.units import Units
from echofold.training import loop
from echofold.training.transducer import Job, train_transducer
from echofold.training.transducer_batches import Batch, augmented, batches, stacked
from echofold.training.transducer_corpus import Speech
from echofold.training.transducer_learner import Learner
from echofold.training.transducer_recipe import PRESETS
from echofold.training.transducer_scenes import Examples

GLASSES = ARRAYS["glasses5"]
RECIPE = replace(
    PRESETS["tiny"],
    sizes=Sizes(5, 2, 32, 1, 2, 32, 32, 32, units=40, left=4, memory=1),
    steps=24,
    dropout=0.1,
    label_dropout=0.1,
    plain_share=0.1,
    batch=2,
    reuse=2,
    shelf=8,
    scene_s=2.0,
    validation_scenes=1,
)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Snippets with made-up words. Only john's have times."""
    root = tmp_path_factory.mktemp("corpus")
    for voice in ("john", "ljspeech", "cori"):
        (folder := root / voice / "1").mkdir(parents=True)
        texts = {f"{voice}-1-{n}": word for n, word in enumerate(["RED", "BLUE", "BOX", "CUP"])}
        for n, name in enumerate(texts):
            files.write(folder / f"{name}.wav", speech(0.6, voice, start_s=0.3 + n), 16000)
        (folder / "1.trans.txt").write_text("".join(f"{n} A {t}.\n" for n, t in texts.items()))
        if voice == "john":
            lines = (f'{name} "A,{text}," "0.2,0.5,0.6"\n' for name, text in texts.items())
            (folder / "1.alignment.txt").write_text("".join(lines))
    return root


@pytest.fixture(scope="module")
def examples(corpus):
    data = Speech.read([corpus], [corpus])
    settings = Settings(2, 2.5, gap_s=(-0.2, 0), snr_db=(30, 30), playback_share=0)
    units = Units.learn(data.sentences(), 40)
    return Examples(data.training, GLASSES, design().weights, units, settings, None)


def test_labels_must_come_out_near_their_words_end(examples):
    widths_s = set()
    for seed in range(12):
        example = examples[seed,]
        ends_s = np.array([word.end for _, word in examples.units.serialise(example.words)])
        first_s, last_s = (FIRST_END_S + FRAME_S * frames for frames in example.target[1:3])
        assert np.all((first_s < ends_s) & (ends_s < last_s))
        widths_s |= set(np.round(last_s - first_s + 0.06, 0))
    assert widths_s == {2}  # one of the two speakers always lacks times
    john = [u._replace(speaker=u.path.name) for u in examples.talkers.utterances if u.words]
    target = replace(examples, talkers=type(examples.talkers)(john))[0,].target
    assert np.all((target.latest - target.earliest) * FRAME_S < 0.43)


def test_aware_examples_go_through_the_canceller(examples):
    settings = replace(examples.settings, playback_share=1, ser_db=(-10, -10), length_s=5)
    clean = replace(examples, settings=replace(settings, playback_share=0))[1,]
    raw, aware = (replace(examples, settings=settings, canceller=c)[1,] for c in (None, "kalman"))
    far, near = (np.abs(e.features - clean.features).mean(dtype="f") for e in (raw, aware))
    assert aware.words == clean.words
    assert 0 < near < 0.7 * far


def test_batches_do_not_depend_on_the_workers(examples):
    streams = (batches(examples, RECIPE, range(1), 1, torch.device("cpu"), jobs) for jobs in (1, 2))
    assert torch.equal(*(next(stream)[0].features for stream in streams))


def test_masks_hide_the_same_cells_of_every_beam():
    features = (10 + torch.arange(80.0)).expand(8, 400, 5, 80)
    masked = augmented(features, np.random.default_rng(0))
    hidden = masked[:, :, 0] == 0
    assert masked.std(2).max() == 0 and 0.05 < hidden.float().mean() < 0.3
    assert hidden.all(1).any() and hidden.all(2).any()
    assert 0 < (masked - features)[:, :, 0][~hidden].abs().max() <= 3  # the warp


def test_the_papers_schedule():
    paper = PRESETS["paper"]
    steps = paper.steps_for(14_600 * 3600)
    assert steps * paper.batch * paper.parts * paper.scene_s == 8 * 14_600 * 3600
    rates = [paper.rate * paper.schedule(at, steps) for at in (0, 5000, 10_000, steps // 2, steps)]
    assert rates == pytest.approx([5e-6, 2.525e-4, 5e-4, 5e-4, 2.5e-5])
    assert paper.tuning().epochs == 1


def test_it_learns_a_conversation_with_its_speakers_and_times(examples, tmp_path):
    torch.manual_seed(0)
    john = [u._replace(speaker=u.path.name) for u in examples.talkers.utterances if u.words]
    example = replace(examples, talkers=type(examples.talkers)(john))[0,]
    sizes = replace(RECIPE.sizes, units=len(examples.units.texts))
    learner = Learner(Transducer(sizes), replace(RECIPE, rate=0.01, muon=False))
    batch = Batch(stacked([torch.from_numpy(example.features)], sizes), [example])
    loop.fit(
        learner,
        lambda step: [learner(batch)],
        120,
        tmp_path / "checkpoint",
        lambda step, loss: None,
        optimisers=learner.optimisers(),
    )
    trained = model.Model(learner.network.eval(), examples.units, GLASSES, examples.beams)
    for beam in (1, 4):
        decoder = Decoder(trained, beam)
        words = decoder.feed(example.features) + decoder.finish(2.5)
        assert [(w.text, w.speaker) for w in words] == [(w.text, w.speaker) for w in example.words]
        assert max(score(example.words, words).latencies_s) < 0.6 + 0.25 * (beam > 1)


def test_the_paper_size_model_takes_a_step(examples):
    learner = Learner(Transducer(Sizes()), replace(PRESETS["paper"], bfloat16=True))
    example = examples[0,]
    batch = Batch(stacked([torch.from_numpy(example.features)], Sizes()), [example])
    before = learner(batch)
    before.backward()
    learner.optimisers()[0].step()
    assert 40e6 < sum(p.numel() for p in learner.network.parameters()) < 50e6
    assert all(p.grad.any() for p in learner.parameters())
    assert learner(batch) < before


def test_an_interrupted_run_resumes_exactly(corpus, tmp_path, monkeypatch):
    def job(name):
        output = tmp_path / f"{name}.safetensors"
        return Job(Speech.read([corpus]), GLASSES, RECIPE, output, tmp_path / name)

    def interrupt(what, share):
        if share > 0.9:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY_S", 0)
    train_transducer(job("whole"), 1)
    with pytest.raises(KeyboardInterrupt):
        train_transducer(job("broken"), 1, interrupt)
    assert not job("broken").output.exists()
    shares = []
    train_transducer(job("broken"), 1, lambda what, share: shares.append(share))
    assert len(shares) == 4
    weights = (safetensors.torch.load_file(job(name).output) for name in ("whole", "broken"))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    board = EventAccumulator(str(tmp_path / "whole/tensorboard")).Reload()
    assert [event.step for event in board.Scalars("wer/self")] == list(range(6, 25, 6))
    with pytest.raises(EchofoldError, match="other settings"):
        train_transducer(replace(job("whole"), recipe=replace(RECIPE, rate=0.1)), 1)


def test_two_processes_match_one(corpus, tmp_path, monkeypatch):
    options = ["--preset=tiny", "--steps=3", "--seconds=2", "--batch=2", "--reuse=1", "--parts=2"]
    words = ["train", "transducer", str(corpus), *options, "--jobs=1", "-o"]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # as torchrun does; more threads round differently
    alone = command(*words, tmp_path / "one.safetensors")
    assert "validation WER" in alone.stderr, alone.stderr
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    launch += ["--local-addr=127.0.0.1", "-m", "echofold"]
    subprocess.run([*launch, *words, tmp_path / "two.safetensors"], check=True, timeout=300)
    one, two = (model.load(tmp_path / f"{n}.safetensors").network for n in ("one", "two"))
    torch.testing.assert_close(one.state_dict(), two.state_dict(), rtol=2e-3, atol=1e-4)


def test_a_lhotse_manifest_and_a_corpus_with_no_text(corpus, tmp_path):
    cuts = [
        {
            "start": 0,
            "recording": {
                "id": "r",
                "sources": [{"type": "file", "channels": [0], "source": str(p)}],
            },
            "supervisions": [
                {"start": 0, "duration": 0.5, "text": "Hi, you!", "speaker": p.parts[-3]}
            ],
        }
        for p in sorted(corpus.rglob("*.wav"))
    ]
    (tmp_path / "cuts.jsonl").write_text("\n".join(map(json.dumps, cuts)))
    data = Speech.read([tmp_path / "cuts.jsonl"])
    assert (data.sentences(), data.seconds()) == (["hi you"] * 8, 4)
    assert not set(data.training.utterances) & set(data.validation.utterances)
    files.write(tmp_path / "a-1.wav", speech(1), 16000)
    with pytest.raises(EchofoldError, match="has no transcripts"):
        Speech.read([tmp_path])
