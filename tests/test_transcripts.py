import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from echofold import EchofoldError
from echofold.transcripts import files
from echofold.transcripts.words import SPEAKERS, Word, turns

WORDS = [
    Word("Hello", "self", 0.5, 0.9, 1.25),
    Word("oh", "other", 0.8, 1.0, 1.25),
    Word("there,", "self", 0.9, 1.4, 1.75),
    Word("café", "other", 1.1, 1.6, 2.0),
    Word("bye", "self", 3661.0, 3661.5, 3662.0),
]
QUICK = settings(max_examples=40, derandomize=True, deadline=None)


def said(words):
    return [" ".join(w.text for w in words if w.speaker == who).split() for who in SPEAKERS]


@pytest.mark.parametrize("suffix", [*files.SUFFIXES.values(), ".SRT", ""])
def test_every_format_keeps_who_said_what(suffix, tmp_path):
    path = tmp_path / f"talk{suffix}"
    files.write(path, WORDS)
    words = files.read(path)
    assert said(words) == said(WORDS)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert files.read(path) == words
    files.write(path, [])
    assert files.read(path) == []


def test_what_each_format_looks_like():
    assert files.parse(files.render(WORDS, "json"), "json") == WORDS
    assert files.render(WORDS) == "self: Hello there,\nother: oh café\nself: bye\n"
    assert files.render(WORDS[1:2], "mmcsg") == "0.800\t1.250\toh\t1\n"
    assert files.render(WORDS[4:], "srt") == "1\n01:01:01,000 --> 01:01:01,500\nself: bye\n\n"
    assert (
        files.render(WORDS[4:], "vtt") == "WEBVTT\n\n01:01:01.000 --> 01:01:01.500\n<v self>bye\n\n"
    )


def test_meeteval_reads_the_seglst(tmp_path):
    meeteval = pytest.importorskip("meeteval")
    files.write(path := tmp_path / "talk.seglst.json", WORDS)
    segments = meeteval.io.load(path)
    assert [(s["session_id"], s["words"], float(s["end_time"])) for s in segments] == [
        ("talk", word.text, word.end) for word in WORDS
    ]


def test_a_reply_ends_a_turn_and_a_cue_is_short():
    words = [Word("word", SPEAKERS[n == 1], n / 4, (n + 1) / 4) for n in range(42)]
    assert [len(turn) for turn in turns(words)] == [1, 1, 40]
    assert [len(turn) for turn in turns(words, letters=84)] == [1, 1, 17, 17, 6]


def test_mmcsg_from_a_spreadsheet():
    for line in ('"0.5"\t"1"\t"hi"\t"1"', "0.5\t1\thi\t1.0\t\n\t\t"):
        assert files.parse(line, "mmcsg") == [Word("hi", "other", 0.5, 1, 1)]


def test_subtitles_from_other_tools():
    vtt = (
        "WEBVTT - a talk\n\nNOTE by hand\n\nfirst\n01:02.5 --> 01:03.000 align:start\n"
        "<v.loud Self><i>fish</i> &amp;\nchips</v> <v OTHER>no\n"
    )
    srt = "1\n0:01:02,500 --> 0:01:03,000\n{\\an8}- Self: <i>fish</i> &\nchips\n- OTHER: no"
    for words in (files.parse(vtt, "vtt"), files.parse(srt, "srt")):
        assert said(words) == [["fish", "&", "chips"], ["no"]]
        assert (words[0].start, words[-1].end) == (62.5, 63)


@pytest.mark.parametrize("format", ["text", "srt", "vtt", "mmcsg"])
def test_words_stay_text(format):
    text = "<b>a</b> --> {\\an8}\n\n2\n\x1b[2J &lt;"
    written = files.render([Word(text, "self", 0, 1)], format)
    assert "\x1b" not in written
    assert said(files.parse(written, format)) == [text.replace("\x1b", "").split(), []]
    if format in ("srt", "vtt"):
        assert "<b>" not in written and written.count("-->") == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "self: hi\nhello", "line 2: a line must begin"),
        ("a.txt", "bob: hi", "self .0. or other .1., not 'bob'"),
        ("a.tsv", "0,5\t1,0\thi\t0", "line 1: a time must be .* not '0,5'"),
        ("a.tsv", "0\tnan\thi\t0", "not 'nan'"),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nhi", "line 1: a cue must begin"),
        ("a.vtt", "WEBVTT\n\n00:01 --> 00:02\n<v self>hi", "line 3: a cue needs"),
        ("a.json", '{"format": "echofold-transcript", "version": 2}', "version 2"),
        ("a.json", '[{"words": "hi"}]', 'segment 1: it has no "speaker"'),
        (
            "a.json",
            json.dumps([{"words": "", "speaker": 0, "session_id": s} for s in "ab"]),
            "second",
        ),
        ("a.doc", "", "cannot tell the format"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(EchofoldError, match=message):
        files.read(tmp_path / name)


@pytest.mark.parametrize("format", files.FORMATS)
@given(st.integers(0, 600), st.integers(0, 9), st.text('0:.,-><v{}[]"\n\t e\\&#²', max_size=6))
@QUICK
def test_damage_gives_words_or_our_error(format, at, cut, junk):
    text = files.render(WORDS, format)
    at %= len(text)
    with contextlib.suppress(EchofoldError):
        words = files.parse(text[:at] + junk + text[at + cut :], format)
        assert all(w.speaker in SPEAKERS and abs(w.end) < 1e11 for w in words)
