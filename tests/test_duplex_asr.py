import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from support import command

import echofold
from echofold import EchofoldError
from echofold.audio.geometry import PRESETS
from echofold.experiments.duplex_asr import SCALES, Study
from echofold.experiments.duplex_trials import Trials
from echofold.scenes import piper
from echofold.scenes.corpus import Talkers, decoded, read_corpus
from echofold.scenes.sentences import sentences
from echofold.training.transducer_scenes import cancelled

SMOKE = SCALES["smoke"]
LEAST = replace(
    SMOKE,
    recipe=replace(SMOKE.recipe, steps=8, batch=2, reuse=2, scene_s=3, validation_scenes=1),
    scenes=1,
    sound_scenes=1,
    scene_s=3.5,
    sentences={"john": (3, 1)},
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = Study(LEAST, tmp_path_factory.mktemp("duplex") / "run", PRESETS["glasses5"], jobs=1)
    study.run()
    return study


def test_test_sentences_are_unseen_but_their_words_are_not():
    train, test = (
        set(map(tuple, itertools.islice(sentences(np.random.default_rng(0), test=test), count)))
        for test, count in ((False, 1500), (True, 200))
    )
    assert not train & test
    assert set(itertools.chain(*test)) <= set(itertools.chain(*train))


def test_the_corpus_has_each_word_where_it_sounds(study):
    utterances = read_corpus(study.folder / "corpus/train")
    assert len({utterance.speaker for utterance in utterances}) == len(piper.PITCHES)
    for utterance in utterances:
        power = decoded(utterance).astype(float) ** 2
        assert [word.text for word in utterance.words] == utterance.text.split()
        spans = [power[round(16000 * a) : round(16000 * b)] for _, a, b in utterance.words]
        assert sum(span.sum() for span in spans) > 0.95 * power.sum()
        assert min(span.max() for span in spans) > 1e-3


def test_the_study_gives_the_three_tables(study):
    results = json.loads((study.folder / "results.json").read_bytes())
    assert [len(results[f"table{n}"]) for n in (1, 2, 3)] == [7 * 3 + 4, 8, 2 * 3 * 5]
    assert all(row["self"]["words"] + row["other"]["words"] > 0 for row in results["table1"])
    erle = {(r["ser_db"], r["canceller"], r["channel"]): r["erle_db"] for r in results["table3"]}
    # Piper's sound differs from run to run, so the cells are worked out again from the scene.
    talkers = Talkers([study.folder / "corpus/test"])
    scene = Trials(study.folder, talkers, study.geometry, LEAST.scene_s, LEAST.gap_s)._scene(0)
    for canceller, ser_db in itertools.product(("dual-path", "stft-rls", "kalman"), (-5, 5)):
        mic = scene.mic(ser_db)
        out = cancelled(mic, scene.ref, canceller)
        expected = 10 * np.log10(np.sum(mic**2, 0, float) / np.sum(out**2, 0, float))
        cells = [erle[ser_db, canceller, channel] for channel in range(1, 6)]
        assert cells == pytest.approx(expected, abs=0.02)
    assert (study.folder / "report.html").read_text().count("<table>") == 4


def test_a_second_run_does_only_what_is_missing(study):
    before, lost = (study.folder / "results.json").read_bytes(), "trials/sound-00000.json"
    kept = {path: path.stat().st_mtime_ns for path in study.folder.glob("*/*")}
    (study.folder / lost).unlink()
    study.run()
    assert [p for p, at in kept.items() if p.stat().st_mtime_ns != at] == [study.folder / lost]
    assert (study.folder / "results.json").read_bytes() == before
    with pytest.raises(EchofoldError, match="other settings"):
        replace(study, scale=SMOKE).run()


def test_transcribe_takes_the_model_and_refuses_to_go_without(study):
    mic, model = np.zeros((16000, 5), np.float32), study.folder / "models/aware-kalman.safetensors"
    options = {"array": "glasses5", "engine": "transducer"}
    with pytest.raises(EchofoldError, match="needs a trained model"):
        echofold.transcribe(mic, None, 16000, **options)
    with pytest.raises(EchofoldError, match="trained for glasses5"):
        echofold.Transcriber(16000, "aria", engine="transducer", model=model)


def test_the_paper_scale_asks_for_a_corpus(tmp_path):
    done = command("reproduce", "duplex-asr", "--scale", "paper", "-o", tmp_path / "run")
    assert done.returncode == 1 and "--speech and --test-speech" in done.stderr
    assert not (tmp_path / "run").exists()
