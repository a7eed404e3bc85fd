"""Utterances with their speakers and words, from LibriSpeech-style folders or Lhotse manifests."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile
import soxr

from echofold.audio import files
from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.scenes.heads import RATE
from echofold.scenes.manifests import read_manifest
from echofold.scenes.speech import audio_files
from echofold.scenes.utterance import Timed, Utterance

_LONGEST_S = 120  # of an utterance, which bounds the cache below


class Talkers:
    """A corpus by speaker. `sources` are folders, manifests or utterances already read."""

    def __init__(self, sources: Sequence[Path | Utterance]) -> None:
        self.utterances = [
            utterance
            for source in sources
            for utterance in ([source] if isinstance(source, Utterance) else read_corpus(source))
        ]
        by_speaker: dict[str, list[Utterance]] = {}
        for utterance in self.utterances:
            by_speaker.setdefault(utterance.speaker, []).append(utterance)
        self.speakers = list(by_speaker.values())
        if len(self.speakers) < 2:
            raise EchofoldError(
                f"a conversation needs two speakers or more, but the speech has {len(by_speaker)}"
            )
        # Between evenly by speaker, which repeats the scarce ones, and evenly by utterance.
        self._chances = np.array([len(said) for said in self.speakers]) ** 0.7

    def cast(self, rng: np.random.Generator, count: int) -> list[list[Utterance]]:
        """The utterances of `count` speakers, who differ for as long as there are any left."""
        chances, distinct = self._chances / self._chances.sum(), min(count, len(self.speakers))
        chosen = rng.choice(len(chances), distinct, replace=False, p=chances)
        return [self.speakers[index] for index in np.resize(chosen, count)]


def read_corpus(source: Path) -> list[Utterance]:
    """The utterances of a folder, or of a manifest of cuts or supervisions."""
    if not source.exists():
        raise EchofoldError(f"{source} does not exist")
    return _read_folder(source) if source.is_dir() else read_manifest(source)


def _read_folder(folder: Path) -> list[Utterance]:
    """A file's speaker is its first folder, or else its name up to the first hyphen."""
    texts = {name: rest for _, name, rest in _lines(folder, "*.trans.txt")}
    timed = {name: _timed(at, rest) for at, name, rest in _lines(folder, "*.alignment.txt")}
    found = []
    for path in audio_files([folder]):
        first, *deeper = path.relative_to(folder).parts
        prefix, hyphen, _ = path.stem.partition("-")
        speaker = first if deeper and not (hyphen and prefix in path.parts) else prefix
        found.append(Utterance(path, speaker, texts.get(path.stem), timed.get(path.stem)))
    return found


def _lines(folder: Path, pattern: str) -> Iterator[tuple[str, str, str]]:
    """Where each line is, the name that opens it, and the rest."""
    for path in sorted(folder.rglob(pattern)):
        if path.name.startswith("."):
            continue
        try:
            lines = path.read_text("utf-8-sig").splitlines()
        except UnicodeError as error:
            raise EchofoldError(f"{path} is not UTF-8 text") from error
        for number, line in enumerate(lines, 1):
            if words := line.split():
                yield f"{path}, line {number}", words[0], " ".join(words[1:])


def _timed(place: str, line: str) -> tuple[Timed, ...]:
    """LibriSpeech Alignments: `",HELLO,WORLD," "0.49,0.89,1.27,1.50"`, with each one's end."""
    try:
        words, times = (field.strip('"').split(",") for field in line.split())
        ends = [float(time) for time in times]
        spans = zip(words, [0.0, *ends[:-1]], ends, strict=True)
        return tuple(Timed(*span) for span in spans if span[0])
    except ValueError as error:
        raise EchofoldError(f"{place}: expected words, and as many end times") from error


@functools.lru_cache(maxsize=2048)
def decoded(utterance: Utterance) -> Signal:
    """(samples,) float16 at 16 kHz, with a peak of 1."""
    path = utterance.path
    if utterance.span_s is None:
        track = files.read(path).track
        audio, rate = track.read(0, min(track.samples, _LONGEST_S * track.rate + 1)), track.rate
    else:
        try:
            rate = soundfile.info(path).samplerate
            start, stop = (round(time_s * rate) for time_s in utterance.span_s)
            stop = min(stop, start + _LONGEST_S * rate + 1)
            audio, _ = soundfile.read(path, start=start, stop=stop, dtype="f", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise EchofoldError(f"cannot read {path} as audio: {error.error_string}") from error
    if len(audio) > _LONGEST_S * rate:
        raise EchofoldError(f"{path} holds an utterance of over {_LONGEST_S} s; split it")
    if utterance.channel >= audio.shape[1]:
        raise EchofoldError(f"{path} has no channel {utterance.channel}")
    speech = audio[:, utterance.channel]
    if len(speech) < rate // 100 or not 0 < np.ptp(speech) < np.inf:
        raise EchofoldError(f"{path} holds an utterance that is silent or empty")
    speech = speech if rate == RATE else soxr.resample(speech, rate, RATE)
    return (speech / np.abs(speech).max()).astype(np.float16)
