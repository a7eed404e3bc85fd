"""A tiny corpus with text, cut from the shipped synthetic voices, and a scene made of it."""

import functools

import numpy as np
import soundfile
from support import RATE, speech, white

from echofold.audio.geometry import PRESETS
from echofold.audio.levels import gain, rms
from echofold.scenes.acoustics import draw_acoustics
from echofold.scenes.rooms import hear
from echofold.scores.words import score
from echofold.transcripts.words import spread

GLASSES = PRESETS["glasses5"]
SENTENCES = {  # start and end in the voice's file, and the words
    "ljspeech": [
        (1.14, 3.83, "HERE IS THE FORECAST FOR THE COAST"),
        (3.83, 9.79, "A BAND OF RAIN WILL MOVE IN FROM THE WEST BEFORE NOON AND THE WIND WILL "
         "FRESHEN THROUGH THE AFTERNOON"),
    ],
    "john": [
        (0.08, 3.51, "SORRY COULD YOU STOP THERE FOR A MOMENT"),
        (3.51, 6.45, "I ONLY NEED TO KNOW ABOUT THE EVENING BOAT"),
    ],
    "cori": [(0.08, 2.55, "WARM THE OVEN WHILE YOU WEIGH THE FLOUR")],
}  # fmt: skip
SECONDS = 12
TURNS = [("other", "ljspeech", 1, 1.0), ("self", "john", 0, 5.5), ("self", "john", 1, 8.9)]


def sentence(name, index):
    start_s, end_s, text = SENTENCES[name][index]
    return speech(end_s - start_s, name, start_s=start_s)[:, 0], text


def write_corpus(folder):
    for speaker, (name, sentences) in enumerate(SENTENCES.items()):
        chapter = folder / str(speaker) / "7"
        chapter.mkdir(parents=True)
        lines = []
        for index in range(len(sentences)):
            audio, text = sentence(name, index)
            soundfile.write(chapter / f"{speaker}-7-{index}.flac", audio, RATE)
            lines.append(f"{speaker}-7-{index} {text}\n")
        (chapter / f"{speaker}-7.trans.txt").write_text("".join(lines))
    return folder


@functools.cache
def scene(array="glasses5"):
    """Each part (samples, mics) of two overlapping talkers, a bystander and playback; and `ref`."""
    geometry = PRESETS[array]
    room = draw_acoustics(np.random.default_rng(3), geometry, ["sphere"])
    dry = {who: np.zeros(SECONDS * RATE) for who in ("self", "other")}
    for who, name, index, start_s in TURNS:
        audio = sentence(name, index)[0]
        dry[who][round(start_s * RATE) :][: len(audio)] = audio
    ref = speech(SECONDS, "cori", start_s=7.4)
    parts = {
        "self": (hear(dry["self"], room.wearer[0]), -35),
        "other": (hear(dry["other"], room.partner[0]), -45),
        "bystander": (hear(speech(SECONDS, "john", start_s=11)[:, 0], room.bystanders[0]), -53),
        "echo": (sum(hear(ref[:, 0], path) for path in room.loudspeakers), -30),
        "noise": (white(SECONDS, geometry.channels), -75),
    }
    scaled = {name: x * gain(db) / rms(x[:, geometry.rear]) for name, (x, db) in parts.items()}
    return {name: x.astype(np.float32) for name, x in {**scaled, "ref": ref}.items()}


def mixture(*names, array="glasses5"):
    return sum(
        scene(array)[name] for name in names or ("self", "other", "bystander", "echo", "noise")
    )


def reference():
    spans = [(who, at, *SENTENCES[name][index]) for who, name, index, at in TURNS]
    return [w for who, at, a, b, text in spans for w in spread(text, who, at, at + b - a)]


def worst_wer(words, truth=None):
    truth = truth or reference()
    result = score(truth, words)
    return max(result[who].wer for who in {word.speaker for word in truth})
