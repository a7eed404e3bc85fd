"""A corpus synthesised with Piper, laid out as LibriSpeech is, with the time of every word."""

import functools
import itertools
import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr

from echofold.audio import files
from echofold.audio.levels import Signal
from echofold.audio.outputs import whole
from echofold.errors import EchofoldError
from echofold.extras import optional
from echofold.scenes.sentences import sentences

# All three were trained on public-domain recordings (LJ Speech and LibriVox).
VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "john": "en/en_US/john/medium/en_US-john-medium",
    "cori": "en/en_GB/cori/high/en_GB-cori-high",
}
PITCHES = (0.86, 0.93, 1.0, 1.07, 1.15)  # each makes one more speaker of a voice
_RATE = 16000
_JOB = "synthesising a corpus"


class Speaker(NamedTuple):
    """One speaker's share of a corpus."""

    root: Path
    voice: str
    pitch: float
    sentences: int
    test: bool

    @property
    def chapter(self) -> str:
        return f"{self.voice}{round(100 * self.pitch)}-{int(self.test)}"

    @property
    def transcript(self) -> Path:
        """Written last, so it marks a finished speaker."""
        return self.root.joinpath(*self.chapter.split("-"), f"{self.chapter}.trans.txt")


def synthesise(speaker: Speaker) -> None:
    """The words are seeded. Their sound is not: Piper draws its own noise."""
    folder, chapter = speaker.transcript.parent, speaker.chapter
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(zlib.crc32(chapter.encode()))
    texts, alignments = [], []
    script = itertools.islice(sentences(rng, test=speaker.test), speaker.sentences)
    for index, words in enumerate(script):
        name, text = f"{chapter}-{index:04d}", [word.upper() for word in words]
        audio, edges_s = _say(speaker.voice, words, speaker.pitch, rng.uniform(0.85, 1.15))
        files.write(folder / f"{name}.opus", audio, _RATE)
        ends = ",".join(f"{edge:.3f}" for edge in (*edges_s, len(audio) / _RATE))
        texts.append(f"{name} {' '.join(text)}\n")
        alignments.append(f'{name} ",{",".join(text)}," "{ends}"\n')
    for path, lines in (
        (folder / f"{chapter}.alignment.txt", alignments),
        (speaker.transcript, texts),
    ):
        with whole(path) as draft:
            draft.write_text("".join(lines), encoding="utf-8")


def _say(name: str, words: list[str], pitch: float, pace: float) -> tuple[Signal, Signal]:
    """(samples,) of speech, and the (words + 1,) times in seconds at which words begin and end."""
    voice = _voice(name)
    # Word by word, since eSpeak joins short words in a sentence and their edges would be lost.
    sounds = [[*voice.phonemize(word)[0], " "] for word in words]
    phonemes = [*itertools.chain(*sounds)]
    phonemes[-1] = "."
    settings = optional("piper", "reproduce", _JOB).SynthesisConfig(length_scale=pitch / pace)
    audio, samples = voice.phoneme_ids_to_audio(voice.phonemes_to_ids(phonemes), settings, True)
    # The start mark and every phoneme are followed by a padding symbol.
    ends = np.cumsum(samples)[1::2]
    edges = ends[[0, *(np.cumsum([len(sound) for sound in sounds]) - 1)]]
    rate = voice.config.sample_rate * pitch
    audio = soxr.resample(audio, rate, _RATE)
    return 0.7 * audio / np.abs(audio).max(), edges / rate


@functools.lru_cache(maxsize=1)
def _voice(name: str) -> Any:
    piper, hub, onnx, runtime = (
        optional(module, "reproduce", _JOB)
        for module in ("piper", "huggingface_hub", "onnx", "onnxruntime")
    )
    from piper.patch_voice_with_alignment import add_alignment_output

    try:
        model, config = (
            hub.hf_hub_download("rhasspy/piper-voices", VOICES[name] + end)
            for end in (".onnx", ".onnx.json")
        )
    except OSError as error:
        raise EchofoldError(f"cannot fetch the Piper voice {name}: {error}") from error
    graph = onnx.load(model)
    add_alignment_output(graph)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # speakers are spread over the cores instead
    return piper.PiperVoice(
        runtime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"]),
        piper.PiperConfig.from_dict(json.loads(Path(config).read_bytes())),
    )
