"""The whole chain, with the shipped separator and whisper-base.en."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr
from support import RATE, command, echo_of, pcm
from talk import SENTENCES, mixture, reference, scene, sentence, worst_wer

from echofold import EchofoldError, Transcriber, transcribe
from echofold.audio.tracks import Track
from echofold.integrations.captions import captioning
from echofold.speech.chain import Chain
from echofold.speech.listener import Listener
from echofold.speech.recognisers.models import load_recogniser
from echofold.transcripts import files
from echofold.transcripts.words import spread

GOOD = 20  # percent: one misheard phrase, such as "moving" for "will move in", but not two


def meeting():
    """One microphone that hears a local talker over the echo of a remote one, and their words."""
    (remote, far_text), (local, near_text) = sentence("ljspeech", 1), sentence("john", 1)
    ref = np.pad(remote, (0, 2 * RATE))[:, None]
    mic = echo_of(ref)
    mic[4 * RATE :][: len(local), 0] += 0.3 * local
    return mic, ref, spread(far_text, "other", 0, 6) + spread(near_text, "self", 4, 7)


@pytest.mark.parametrize("array", ["glasses5", "aria"])
def test_both_talkers_are_written_down_through_the_playback(array):
    words = transcribe(mixture(array=array), scene(array)["ref"], RATE, array=array)
    assert worst_wer(words) < GOOD
    for who in ("self", "other"):
        ours, truth = ([w for w in each if w.speaker == who] for each in (words, reference()))
        assert ours[0].start == pytest.approx(truth[0].start, abs=0.7)
        assert ours[-1].end == pytest.approx(truth[-1].end, abs=0.7)


@pytest.mark.parametrize("parts", [["noise"], ["echo", "noise"], ["bystander", "noise"]])
def test_nothing_else_gives_words(parts):
    ref = scene()["ref"] * ("echo" in parts)
    assert transcribe(mixture(*parts), ref, RATE, "glasses5") == []
    stream = Transcriber(RATE, "glasses5")
    assert stream.process(mixture(*parts)[: 5 * RATE], ref[: 5 * RATE]) + stream.flush() == []


@pytest.mark.parametrize("samples", [0, 1, RATE])
@pytest.mark.parametrize(("array", "mics"), [("glasses5", 5), (None, 1)])
def test_silence_gives_no_words(samples, array, mics):
    assert transcribe(np.zeros((samples, mics)), np.zeros(samples), RATE, array) == []


def test_one_microphone_gives_the_playback_once():
    mic, ref, truth = meeting()
    early = np.pad(ref, ((3 * RATE, 0), (0, 0)))
    words = transcribe(
        pcm(soxr.resample(mic, RATE, 44100)), early, 44100, ref_rate=RATE, playback=True
    )
    assert worst_wer(words, truth) < GOOD
    assert words[0].start < 0.7
    assert transcribe(echo_of(ref), ref, RATE) == []


def test_a_stream_with_no_canceller_still_doubles_no_line():
    _, ref, truth = meeting()
    stream = Transcriber(RATE, playback=True, method="none", interval_s=None)
    stream.play(ref)
    words = stream.capture(echo_of(ref)) + stream.flush()
    assert {word.speaker for word in words} == {"other"}
    assert worst_wer(words, [word for word in truth if word.speaker == "other"]) < GOOD


def test_captions_come_while_the_talk_goes_on():
    mic, ref, words = mixture(), scene()["ref"], []
    stream = Transcriber(RATE, "glasses5", interval_s=2)
    for at in range(0, len(mic), 320):
        words += stream.process(mic[at : at + 320], ref[at : at + 320])
    words += stream.flush()
    assert worst_wer(words) < GOOD
    assert 0 < np.median([word.emitted - word.end for word in words]) < 2.5


def test_the_caption_thread_loses_nothing():
    mic, shown = sentence("john", 1)[0].astype(np.float32)[:, None], []
    with captioning(Listener(Chain(), RATE, 1.0), Track.of_array(mic, RATE), shown.extend) as take:
        for block in np.array_split(mic, 100):
            take(block)
    assert worst_wer(shown, spread(SENTENCES["john"][1][2], "self", 0, 3)) < GOOD


def test_a_ctc_model_and_a_multilingual_one_work_too():
    mic, text = sentence("ljspeech", 0)
    for options in ({"model": "facebook/wav2vec2-base-960h"}, {"model": "whisper-tiny"}):
        words = transcribe(np.pad(mic, RATE), None, RATE, **options)
        assert worst_wer(words, spread(text, "self", 1, 4)) < GOOD
        assert 0.5 < words[0].start < 1.4 < 3 < words[-1].end < 4.2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"array": "aria"}, "mic has 5 channels, but aria has 7 microphones"),
        ({}, "mic has 5 channels, but no array is named"),
        ({"array": "monocle"}, "neither a file nor one of glasses5, aria"),
        ({"array": "glasses5", "playback": True}, "only with one microphone"),
        ({"array": "glasses5", "engine": "ear"}, "engine must be one of"),
        ({"array": "glasses5", "language": "de"}, "knows en, but not 'de'"),
        ({"array": "glasses5", "method": "magic"}, "method must be one of"),
    ],
)
def test_a_wrong_option_names_its_cause(options, cause):
    with pytest.raises(EchofoldError, match=cause):
        transcribe(np.zeros((RATE, 5)), np.zeros(RATE), RATE, **options)


def test_pickled_weights_are_never_loaded(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "whisper"}')
    (tmp_path / "pytorch_model.bin").write_bytes(b"")
    with pytest.raises(EchofoldError, match="no safetensors weights"):
        transcribe(np.zeros(RATE), None, RATE, model=tmp_path)


def test_the_command_writes_words_audio_and_a_page(tmp_path):
    mic, ref, out, apart, page = (
        tmp_path / name for name in ("mic.flac", "ref.wav", "out.srt", "apart.wav", "page.html")
    )
    soundfile.write(mic, soxr.resample(mixture(), RATE, 48000), 48000)
    soundfile.write(ref, scene()["ref"], RATE)
    words = ["transcribe", mic, "--ref", ref, "--array", "glasses5"]
    done = command(*words, "-o", out, "--separated", apart, "--report", page)
    assert done.returncode == 0, done.stderr
    assert worst_wer(files.read(out)) < GOOD
    audio, _ = soundfile.read(apart)
    assert audio.shape == (len(mixture()), 2)
    assert np.corrcoef(audio[:, 0], scene()["self"][:, 0])[0, 1] > 0.9
    assert "evening boat" in page.read_text()
    assert "is also an input" in command(*words, "--separated", ref).stderr


def test_a_folder_carries_on_past_a_bad_file(tmp_path):
    (tmp_path / "in").mkdir()
    soundfile.write(tmp_path / "in/good.wav", sentence("john", 1)[0], RATE)
    (tmp_path / "in/bad.wav").write_text("no audio")
    done = command(
        "transcribe", tmp_path / "in", "-o", tmp_path / "out", "--format", "seglst", "--jobs", 1
    )
    assert (done.returncode, "bad: cannot read" in done.stderr) == (1, True)
    assert json.loads((tmp_path / "out/good.seglst.json").read_text())[0]["session_id"] == "good"


def test_a_window_dismissed_in_a_word_is_decoded_again_with_timestamps(monkeypatch):
    whisper, (audio, text) = load_recogniser(), sentence("ljspeech", 1)
    network = whisper._model.model

    class Hasty:
        def __getattr__(self, name):
            return getattr(network, name)

        def generate(self, encoded, prompts, **options):
            if whisper._tokenizer("en").no_timestamps in prompts[0]:
                return [SimpleNamespace(sequences_ids=[[345]], scores=[-0.9], no_speech_prob=0)]
            return network.generate(encoded, prompts, **options)

    monkeypatch.setattr(whisper._model, "model", Hasty())
    assert len(whisper(np.float32(audio))) == pytest.approx(len(text.split()), abs=1)
