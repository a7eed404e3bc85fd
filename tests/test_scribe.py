"""Gates, windows and captions, around a recogniser that reads words out of tones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from echofold.scenes.utterance import Timed
from echofold.speech.doubles import Doubles
from echofold.speech.frames import FRAME_S, HOP
from echofold.speech.scribe import Scribe
from echofold.transcripts.words import Word

WORD, SPACE = 20, 5  # frames


class Reader:
    """A word is a run of frames, each with one click. Where in the frame it is spells the word."""

    def __init__(self):
        self.seconds = []

    def __call__(self, audio, said=()):
        self.seconds.append(len(audio) / HOP * FRAME_S)
        spelled = audio.reshape(-1, HOP).argmax(1)
        edges = np.flatnonzero(np.diff(spelled, prepend=0, append=0))
        runs = zip(edges[::2], edges[1::2], strict=True)
        found = [
            Timed(str(spelled[a]) + "?" * int(b - a < WORD), a * FRAME_S, b * FRAME_S)
            for a, b in runs
        ]
        return [word for word in found if not said or word.start_s > said[-1].end_s - 0.01]


def talk(turns):
    """Frames, their probability of speech and their words, for turns of (pause, words)."""
    spelled, speech, words = [], [], []
    for pause, count in turns:
        spelled += [0] * pause
        speech += [0.0] * pause
        for _ in range(count):
            words.append((str(len(words) % 250 + 1), len(spelled) * FRAME_S))
            spelled += [int(words[-1][0])] * WORD + [0] * SPACE
            speech += [1.0] * (WORD + SPACE)
    audio = np.eye(HOP, dtype=np.float32)[spelled] * (np.array(spelled) > 0)[:, None]
    return audio, np.array(speech), words


def written(audio, speech, interval_s, step=16):
    reader, words = Reader(), []
    scribe = Scribe("other", reader, interval_s)
    for at in range(0, len(audio), step):
        settled_s = scribe.settled_s
        new = scribe.feed(audio[at : at + step].ravel(), speech[at : at + step]) + scribe.caption()
        assert all(word.end >= settled_s - 0.001 for word in new)
        words += [(word, (at + step) * FRAME_S) for word in new]
    return words + [(word, len(audio) * FRAME_S) for word in scribe.finish()], reader


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 300), st.integers(1, 120)), min_size=1, max_size=4),
    st.sampled_from([None, 1.0]),
    st.sampled_from([16, 256, 4000]),
)
def test_each_word_comes_once_whole_and_at_its_time(turns, interval_s, step):
    audio, speech, truth = talk(turns)
    words, reader = written(audio, speech, interval_s, step)
    assert [word.text for word, _ in words] == [text for text, _ in truth]
    assert [word.start for word, _ in words] == pytest.approx([at for _, at in truth], abs=0.02)
    assert max(reader.seconds) <= 30


def test_a_recording_joins_its_turns_into_one_call():
    _, reader = written(*talk([(200, 10)] * 4)[:2], None)
    assert len(reader.seconds) == 1
    assert reader.seconds[0] < 20


def test_captions_are_prompt_and_their_audio_stays_short():
    words, reader = written(*talk([(50, 300), (100, 3), (100, 0)])[:2], 1.0)
    assert max(emitted - word.end for word, emitted in words) < 2
    assert max(reader.seconds) < 12


def test_a_flicker_of_speech_reaches_no_recogniser():
    audio, speech, _ = talk([(50, 20)])
    speech[np.arange(len(speech)) % 8 > 3] = 0
    words, reader = written(audio, speech, None)
    assert words == reader.seconds == []


def test_echoed_words_go_and_shared_ones_stay():
    def said(speaker, text, at):
        return [Word(w, speaker, at + n / 3, at + (n + 1) / 3) for n, w in enumerate(text.split())]

    doubles, played = Doubles(), said("other", "The ferry is late today", 0)
    own = (
        said("self", "ferry, is", 0.6)
        + said("self", "not today", 1.5)
        + said("self", "the ferry", 5)
    )
    assert doubles.remove(own, 6, 0) == []
    kept = doubles.remove(played, np.inf, np.inf)
    assert kept == played + own[2:]


def test_speech_after_a_recogniser_stops_early_is_heard_again():
    audio, speech, said = talk([(30, 24)])
    scribe = Scribe("other", lambda *given: Reader()(*given)[:8], None)
    words = scribe.feed(audio.ravel(), speech) + scribe.finish()
    assert [word.text for word in words] == [text for text, _ in said]
    assert [word.start for word in words] == pytest.approx([at_s for _, at_s in said], abs=0.02)
