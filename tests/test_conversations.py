"""The corpus readers, the heads and the conversation simulator."""

import contextlib
import gzip
import json

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from support import RATE, command, over_db
from talk import GLASSES, sentence, write_corpus

from echofold import EchofoldError
from echofold.scenes.acoustics import draw_acoustics
from echofold.scenes.conversations import Settings, conversation
from echofold.scenes.corpus import Talkers, decoded, read_corpus
from echofold.scenes.ellipsoid import Ellipsoid, spiral
from echofold.scenes.heads import HEADS, TRAINING_HEADS
from echofold.scenes.sphere import Sphere
from echofold.transcripts import files


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="module")
def talkers(corpus):
    return Talkers([corpus])


def cut(corpus, source_type="file"):
    source = {"type": source_type, "channels": [0], "source": str(corpus / "1/7/1-7-0.flac")}
    said = {"start": 0.5, "duration": 1.0, "channel": 0, "text": "COULD", "speaker": "j"}
    said["alignment"] = {"word": [["COULD", 1.6, 0.3, None]]}
    return {"start": 1.0, "supervisions": [said], "recording": {"id": "r", "sources": [source]}}


def test_a_folder_gives_speakers_text_and_word_times(tmp_path):
    write_corpus(tmp_path)
    (tmp_path / "2/7/2-7.alignment.txt").write_text('2-7-0 ",WARM,,OVEN" "0.2,0.5,0.6,1.0"\r\n')
    found = read_corpus(tmp_path)
    assert [utterance.speaker for utterance in found] == list("00112")
    assert found[2].text == sentence("john", 0)[1]
    assert found[4].words == (("WARM", 0.2, 0.5), ("OVEN", 0.6, 1.0))


def test_a_cut_gives_its_supervisions_stretch(corpus, tmp_path):
    with gzip.open(tmp_path / "cuts.jsonl.gz", "wt") as file:
        file.write(json.dumps(cut(corpus)))
    (found,) = read_corpus(tmp_path / "cuts.jsonl.gz")
    assert found.words[0][1:] == pytest.approx((0.1, 0.4))
    assert np.corrcoef(decoded(found), sentence("john", 0)[0][24000:40000])[0, 1] > 0.999


def test_manifests_that_lhotse_writes_are_read(corpus, tmp_path):
    lhotse = pytest.importorskip("lhotse")
    recording = lhotse.Recording.from_file(corpus / "1/7/1-7-0.flac")
    said = lhotse.SupervisionSegment("s", recording.id, 1.5, 1.0, text="COULD", speaker="j")
    said = said.with_alignment("word", [lhotse.supervision.AlignmentItem("COULD", 1.6, 0.3)])
    recordings, supervisions = lhotse.RecordingSet([recording]), lhotse.SupervisionSet([said])
    recordings.to_file(tmp_path / "recordings.jsonl")
    supervisions.to_file(tmp_path / "supervisions.jsonl")
    cuts = lhotse.CutSet.from_manifests(recordings, supervisions).trim_to_supervisions()
    cuts.to_file(tmp_path / "cuts.jsonl")
    for name in ("cuts.jsonl", "supervisions.jsonl"):
        (found,) = read_corpus(tmp_path / name)
        assert (found.speaker, found.text, found.span_s) == ("j", "COULD", (1.5, 2.5))
        assert found.words[0][1:] == pytest.approx((0.1, 0.4))


def test_a_manifests_command_is_never_run(corpus, tmp_path):
    (tmp_path / "cuts.jsonl").write_text(json.dumps(cut(corpus, "command")))
    with pytest.raises(EchofoldError, match="not a plain file"):
        read_corpus(tmp_path / "cuts.jsonl")


_JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("word"), inner),
    max_leaves=6,
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(0, 99), _JSON)
def test_any_damage_to_a_manifest_gives_a_message(corpus, tmp_path_factory, where, value):
    entry = cut(corpus)
    parts = entry, entry["supervisions"][0], entry["recording"], entry["recording"]["sources"][0]
    places = [(part, key) for part in parts for key in part]
    part, key = places[where % len(places)]
    part[key] = value
    path = tmp_path_factory.getbasetemp() / "fuzzed.jsonl"
    path.write_text(json.dumps(entry))
    with contextlib.suppress(EchofoldError):
        assert all(np.isfinite(decoded(found)).all() for found in read_corpus(path))


def test_a_round_ellipsoid_is_a_sphere():
    hertz = [200, 2000, 6000]
    fitted = Ellipsoid([0.075] * 3, GLASSES.mics, hertz)
    exact = Sphere(0.075, GLASSES.mics, hertz)
    np.testing.assert_allclose(fitted.far(spiral(20)), exact.far(spiral(20)), atol=0.01)
    np.testing.assert_allclose(fitted.near([GLASSES.mouth]), exact.near([GLASSES.mouth]), atol=0.01)
    assert set(HEADS) - set(TRAINING_HEADS) == {"ellipsoid"}


@pytest.mark.parametrize("seed", range(4))
def test_talkers_stand_where_they_are_said_to(seed):
    room = draw_acoustics(np.random.default_rng(seed), GLASSES, ["none"])
    assert abs(room.partner_degrees) <= 60 <= min(room.bystander_degrees)
    for response, degrees in zip(
        [room.partner[0], *room.bystanders],
        [room.partner_degrees, *room.bystander_degrees],
        strict=True,
    ):
        onsets = (np.abs(response) > 0.45 * np.abs(response).max(0)).argmax(0)
        lead_m = GLASSES.positions[:, :2] @ [
            np.cos(np.radians(degrees)),
            np.sin(np.radians(degrees)),
        ]
        assert np.ptp(onsets + lead_m / 343 * RATE) < 2.5


@pytest.mark.parametrize("head", sorted(set(TRAINING_HEADS)))
def test_levels_are_as_asked(talkers, head):
    asked = Settings(turns=2, snr_db=(12, 12), ser_db=(-5, -5), heads=(head,))
    scene = conversation(talkers, GLASSES, 1, asked)
    talk, echo = scene.parts["self"] + scene.parts["other"], scene.mic() - scene.mic(np.inf)
    assert over_db(talk[:, 3:], scene.parts["noise"][:, 3:]) == pytest.approx(12, abs=0.01)
    assert over_db(talk[:, 3:], echo[:, 3:]) == pytest.approx(-5, abs=0.01)
    assert over_db(scene.clean()[:, 0], scene.clean()[:, 0] - scene.parts["self"][:, 0]) > 8


def test_a_seed_gives_the_same_talk_with_or_without_playback(talkers):
    one, same, quiet, other = (
        conversation(talkers, GLASSES, seed, Settings(length_s=8, playback_share=share))
        for seed, share in ((5, 1), (5, 1), (5, 0), (6, 1))
    )
    np.testing.assert_array_equal(one.mic(), same.mic())
    np.testing.assert_array_equal(one.mic(np.inf), quiet.mic())
    assert len(one.ref) == 8 * RATE
    assert not quiet.ref.any()
    assert not np.allclose(one.mic(), other.mic())


def test_turns_say_when_each_talker_sounds(talkers):
    scene = conversation(talkers, GLASSES, 2, Settings(turns=3, gap_s=(2, 2), disguise=True))
    for turn in scene.turns:
        own = scene.clean()[round(turn.start_s * RATE) : round(turn.end_s * RATE)].std(0)
        assert own[int(turn.speaker == "other")] > 100 * own[int(turn.speaker == "self")]
    assert " ".join(w.text for w in scene.words()) == " ".join(t.text for t in scene.turns)


def test_measured_paths_carry_the_playback(talkers):
    paths = np.zeros((5, 1, 8), np.float32)
    paths[:, 0, 3] = [0, 0, 0, 1, 2]
    echo = conversation(talkers, GLASSES, 0, Settings(turns=1), paths=paths).echo
    np.testing.assert_allclose(echo.std(0) / echo[:, 3].std(), [0, 0, 0, 1, 2], atol=1e-4)


def test_the_command_writes_references_and_resumes(corpus, tmp_path):
    words = ["simulate", "conversations", corpus, "-o", tmp_path, "--turns", 2, "--jobs", 1]
    assert command(*words, "--count", 1, "--array", "aria").returncode == 0
    assert soundfile.info(tmp_path / "00000_mic.wav").channels == 7
    assert {w.speaker for w in files.read(tmp_path / "references/00000.json")} == {"self", "other"}
    again = command(*words, "--count", 2, "--array", "aria")
    assert "Wrote 1 conversations" in again.stderr
    assert "other settings" in command(*words, "--count", 2).stderr
