"""Words in the form in which they are compared."""

import dataclasses
import functools
import unicodedata
from collections.abc import Iterable

from rapidfuzz.distance import Levenshtein

from echofold.errors import EchofoldError
from echofold.extras import optional
from echofold.transcripts.words import SPEAKERS, Word

STYLES = ("basic", "english", "none")


def normalised(words: Iterable[Word], style: str) -> list[Word]:
    """In order of their ends, one word each. Words that end together keep their order."""
    if style not in STYLES:
        raise EchofoldError(f"normalise must be one of {', '.join(STYLES)}, not {style!r}")
    ordered = sorted(words, key=lambda word: word.end)
    for word in ordered:
        if word.speaker not in SPEAKERS:
            raise EchofoldError(f"a word's speaker must be self or other, not {word.speaker!r}")
    if style == "english":
        parts = sorted(
            (part for speaker in SPEAKERS for part in _english(ordered, speaker)),
            key=lambda part: part[0],
        )
    else:
        split = plain_words if style == "basic" else str.split
        parts = [(index, text) for index, word in enumerate(ordered) for text in split(word.text)]
    return [
        ordered[index]
        if text == ordered[index].text
        else dataclasses.replace(ordered[index], text=text)
        for index, text in parts
    ]


@functools.lru_cache(maxsize=2**16)
def plain_words(text: str) -> list[str]:
    """Without letter case or punctuation. An apostrophe inside a word stays."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    spaced = "".join(" " if unicodedata.category(c)[0] == "P" and c != "'" else c for c in text)
    return [word for part in spaced.split() if (word := part.strip("'"))]


def _english(words: list[Word], speaker: str) -> list[tuple[int, str]]:
    """Whisper's English forms, each with the index of the word whose times it takes.

    They span words ("twenty five" is "25"), so the whole of a speaker's text goes through at once.
    """
    own = [index for index, word in enumerate(words) if word.speaker == speaker]
    module = optional("whisper_normalizer.english", "score", "normalising English")
    texts = module.EnglishTextNormalizer()(" ".join(words[index].text for index in own)).split()
    plain = [" ".join(plain_words(words[index].text)) for index in own]
    sources = [
        max(edit.src_end - back, edit.src_start - (edit.tag == "insert"), 0)
        for edit in Levenshtein.opcodes(plain, texts)
        for back in range(edit.dest_end - edit.dest_start, 0, -1)
    ]
    return [(own[source], text) for source, text in zip(sources, texts, strict=True)]
