import functools
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import command

from echofold import EchofoldError
from echofold.scores import alignment
from echofold.scores.words import Errors, Score, score
from echofold.transcripts import files
from echofold.transcripts.words import SPEAKERS, Word


def talk(text):
    """Capitals are the partner's words. One word a second."""
    return [
        Word(word.lower(), SPEAKERS[word.isupper()], n, n + 1)
        for n, word in enumerate(text.split())
    ]


def brute_force(said, heard):
    own = [[w.text for w in said if w.speaker == speaker] for speaker in SPEAKERS]

    @functools.cache
    def least(h, *used):
        options = [3 + least(h + 1, *used)] if h < len(heard) else []
        for who, words in enumerate(own):
            if used[who] < len(words):
                after = (used[0] + 1 - who, used[1] + who)
                options.append(3 + least(h, *after))
                if h < len(heard):
                    wrong = (heard[h].text != words[used[who]], heard[h].speaker != SPEAKERS[who])
                    options.append([[0, 3], [4, 5]][wrong[0]][wrong[1]] + least(h + 1, *after))
        return min(options, default=0)

    return least(0, 0, 0)


def aligned_cost(said, heard):
    arrays = [
        np.array([value(w) for w in words], np.int64)
        for words in (said, heard)
        for value in (lambda w: int(w.text), lambda w: w.speaker == "other")
    ]
    pairs = alignment.align(*arrays)
    assert pairs[pairs[:, 1] >= 0, 1].tolist() == list(range(len(heard)))
    assert sorted(pairs[pairs[:, 0] >= 0, 0]) == list(range(len(said)))
    return sum(
        3
        if min(s, h) < 0
        else [[0, 3], [4, 5]][said[s].text != heard[h].text][said[s].speaker != heard[h].speaker]
        for s, h in pairs
    )


def conversation(count, seed, wrong=0.05):
    """A reference with overlap, and a hypothesis that has errors of every kind and lags."""
    rng = np.random.default_rng(seed)
    speakers = np.cumsum(rng.random(count) < 0.15) % 2
    said = [
        Word(str(rng.zipf(1.3) % 5000), SPEAKERS[who], n / 3, (n + 1) / 3)
        for n, who in enumerate(speakers)
    ]
    heard = []
    for word in said:
        word = replace(word, end=word.end + 2 * (word.speaker == "other"))
        swapped = replace(word, speaker=SPEAKERS[word.speaker == "self"])
        choices = [
            [],
            [word, replace(word, text="0")],
            [replace(word, text="0")],
            [swapped],
            [word],
        ]
        heard += choices[min(int(rng.random() / wrong), 4)]
    return said, sorted(heard, key=lambda word: word.end)


WORDS = st.lists(
    st.builds(Word, st.sampled_from("123"), st.sampled_from(SPEAKERS), st.just(0), st.just(0)),
    max_size=8,
)


@given(WORDS, WORDS)
@settings(max_examples=200, derandomize=True, deadline=None)
def test_the_alignment_is_the_cheapest(said, heard):
    assert aligned_cost(said, heard) == brute_force(said, heard)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("damage", ["little", "gap", "swapped", "one speaker", "empty"])
def test_the_narrow_search_finds_what_the_whole_one_does(seed, damage, monkeypatch):
    said, heard = conversation(300, seed)
    heard = {
        "little": heard,
        "gap": heard[:60] + heard[200:],
        "swapped": [replace(w, speaker=SPEAKERS[w.speaker == "self"]) for w in heard],
        "one speaker": [w for w in heard if w.speaker == "self"],
        "empty": [],
    }[damage]
    whole = aligned_cost(said, heard)
    monkeypatch.setattr(alignment, "_STATES", 1)
    assert whole <= aligned_cost(said, heard) <= whole * (1 if damage == "little" else 1.02)


@pytest.mark.parametrize(
    ("heard", "own", "partner"),
    [
        ("a b C D", Errors(2), Errors(2)),
        ("C a D b", Errors(2), Errors(2)),
        ("a x C D", Errors(2, substitutions=1), Errors(2)),
        ("a b X C D", Errors(2), Errors(2, insertions=1)),
        ("a b D", Errors(2), Errors(2, deletions=1)),
        ("a b c D", Errors(2), Errors(2, attributions=1)),
        ("a X C D", Errors(2, attributions=1), Errors(2)),
        ("", Errors(2, deletions=2), Errors(2, deletions=2)),
    ],
)
def test_an_error_counts_once_against_the_right_speaker(heard, own, partner):
    result = score(talk("a b C D"), talk(heard))
    assert (result["self"], result["other"]) == (own, partner)


def test_scores_pool_their_words():
    total = Score.pooled([score(talk("a b c"), talk("a b c")), score(talk("a"), talk("A B"))])
    assert (total["self"].wer, total["self"].sa) == (25, 25)
    assert (total["other"].wer, total["other"].insertions) == (None, 1)


def test_latency_is_taken_over_right_words():
    heard = [replace(w, emitted=w.end + n / 4) for n, w in enumerate(talk("a x C d E"))]
    result = score(talk("a b C D E"), heard)
    assert result.latencies_s == (0, 0.5, 1)
    assert result.summary()["latency_s"]["median"] == 0.5
    assert score(talk("a"), talk("a")).summary()["latency_s"] is None


def test_normalising():
    said = talk("i HELLO don't owe twenty five dollars well-known")
    heard = talk("i HELLO do not owe $25, well known.")
    errors = {
        style: sum(own.errors for own in score(said, heard, normalise=style).speakers.values())
        for style in ("english", "basic", "none")
    }
    assert errors["english"] == 0 < errors["basic"] < errors["none"]
    assert score(talk("don't stop"), [Word("“Don’t, STOP!”", "self", 0, 1)])["self"] == Errors(2)
    with pytest.raises(EchofoldError, match="basic, english, none"):
        score(said, heard, normalise="french")


def test_an_hour_with_known_errors():
    said, _ = conversation(10_000, 0)
    heard = [replace(w, text="x") if n % 10 == 0 else w for n, w in enumerate(said)]
    result = score(said, heard)
    assert result["self"] + result["other"] == Errors(10_000, substitutions=1000)


def test_the_command_on_two_files(tmp_path):
    files.write(tmp_path / "said.vtt", talk("a b C D"))
    files.write(tmp_path / "heard.tsv", [replace(w, end=w.end + 0.5) for w in talk("a x c D")])
    lines = command("score", "words", tmp_path / "said.vtt", tmp_path / "heard.tsv").stdout
    own, partner, latency = (line.split() for line in lines.splitlines()[1:])
    assert own == ["self", "50.00", "0.00", "2", "1", "0", "0", "0"]
    assert partner == ["other", "50.00", "50.00", "2", "0", "0", "0", "1"]
    assert latency[:3] == ["latency:", "mean", "0.500"]


def test_the_command_carries_on_past_bad_files(tmp_path):
    said, heard = tmp_path / "said", tmp_path / "heard"
    for folder in (said, heard):
        (folder / "day").mkdir(parents=True)
    for name in ("day/good", "broken", "unheard"):
        files.write(said / name, talk("a b"))
    files.write(heard / "day/good.seglst.json", talk("a"))
    (heard / "broken.json").write_text("{")
    done = command("score", "words", said, heard, "--json", "--jobs", 1)
    result = json.loads(done.stdout)
    assert (result["self"]["wer"], list(result["files"])) == (50, ["day/good"])
    assert list(result["failed"]) == ["broken", "unheard"]
    assert done.returncode == 1 and "unheard: it has no hypothesis" in done.stderr
