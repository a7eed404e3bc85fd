"""Made-up sentences over a vocabulary of about 200 words."""

import zlib
from collections.abc import Iterator

import numpy as np

_SLOTS = {
    "name": "alice bob carla david emma frank grace henry irene jack karen leo maria nick olga "
    "peter",
    "who": "i we you they",
    "modal": "can will should must might never always could",
    "verb": "bring take find move open close clean paint sell buy carry check drop fix hide lift "
    "order pack send show wash watch keep leave",
    "past": "brought took found moved opened closed cleaned painted sold bought carried checked",
    "which": "the my your our his her that this",
    "kind": "red green blue black white yellow brown grey big small old new heavy light broken "
    "empty warm cold round long",
    "thing": "box bag book bottle chair table cup door key lamp letter map phone picture plate "
    "ticket window basket camera jacket ladder mirror pillow radio",
    "things": "apples boxes books bottles chairs cups keys lamps letters maps plates tickets",
    "number": "two three four five six seven eight nine ten eleven twelve twenty",
    "where": "in near behind from outside under",
    "place": "kitchen garden office station market school garage hotel bridge harbour library "
    "airport",
    "day": "monday tuesday wednesday thursday friday saturday sunday",
    "when": "today tomorrow tonight now later soon again first",
    "reply": "yes no maybe sorry thanks okay well hello",
}
_PATTERNS = (
    "please {verb} {which} {kind} {thing} {when}",
    "{name} {past} {number} {kind} {things}",
    "{who} {modal} {verb} {which} {thing} on {day}",
    "{reply} {name} {modal} {verb} {number} {things}",
    "{which} {kind} {thing} is {where} the {place}",
    "did {name} {verb} {which} {thing} {where} {which} {place}",
    "{reply} {who} {past} {which} {kind} {thing}",
    "meet {name} {where} the {place} at {number}",
    "where is {which} {kind} {thing} {name}",
    "{name} and {name} {modal} {verb} it {when}",
    "{who} need {number} {things} before {day}",
    "ask {name} about {which} {kind} {place}",
)
_TEST_SHARE = 8  # one possible sentence in so many belongs to the test set


def sentences(rng: np.random.Generator, *, test: bool) -> Iterator[list[str]]:
    """Endless sentences. The text alone decides which set a sentence is in, so none is in both."""
    while True:
        pattern = _PATTERNS[rng.integers(len(_PATTERNS))].split()
        words = [str(rng.choice(_SLOTS[w[1:-1]].split())) if "{" in w else w for w in pattern]
        if (zlib.crc32(" ".join(words).encode()) % _TEST_SHARE == 0) == test:
            yield words
