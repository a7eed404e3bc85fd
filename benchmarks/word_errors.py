"""Whisper's word error rate on speech laid over real echo, behind each canceller.

pip install transformers jiwer whisper-normalizer
python benchmarks/word_errors.py PAIRS SPEECH

PAIRS holds real 16 kHz pairs with no local talker. SPEECH is laid out as LibriSpeech is, and each
pair gets a speaker of its own: whole utterances from 3 s on, 5 dB under the echo.
"""

import argparse
from pathlib import Path

import jiwer
import numpy as np
from common import STREAMS, header, int16, pairs, row, run_stream
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from whisper_normalizer.english import EnglishTextNormalizer

from echofold.audio import files
from echofold.audio.levels import at_level, gain, rms

MODEL, RATE, FROM_S = "openai/whisper-base.en", 16000, 3


def utterances(speaker, room_samples):
    """The speaker's utterances that fit, longest first, as (audio, text)."""
    found = []
    for listing in sorted(speaker.rglob("*.trans.txt")):
        for line in listing.read_text().splitlines():
            name, text = line.split(maxsplit=1)
            for path in listing.parent.glob(f"{name}.*"):
                track = files.read(path).track
                if track.samples <= room_samples:
                    found.append((track.read(0, track.samples), text))
    return sorted(found, key=lambda pair: -len(pair[0]))


def talkovers(folder, speech):
    speakers, start = sorted(path for path in speech.iterdir() if path.is_dir()), FROM_S * RATE
    for index, (mic, ref, _) in enumerate(pairs(folder)):
        for words, text in utterances(speakers[index % len(speakers)], len(mic) - start)[:3]:
            talker = np.zeros_like(mic)
            talker[start : start + len(words)] = at_level(words, rms(mic[start:]) * gain(-5))
            scale = min(1, 0.99 / np.abs(mic + talker).max())
            yield int16((mic + talker) * scale), int16(ref), int16(talker * scale), text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("speech", type=Path)
    arguments = parser.parse_args()
    processor = WhisperProcessor.from_pretrained(MODEL)
    model, normalise = (
        WhisperForConditionalGeneration.from_pretrained(MODEL),
        EnglishTextNormalizer(),
    )

    def transcribe(audio):
        samples = at_level(audio[FROM_S * RATE :, 0].astype(np.float32), 0.05)
        inputs = processor(samples, sampling_rate=RATE, return_tensors="pt").input_features
        return normalise(
            processor.batch_decode(
                model.generate(inputs, max_new_tokens=100), skip_special_tokens=True
            )[0]
        )

    clips = list(talkovers(arguments.pairs, arguments.speech))
    truth = [normalise(text) for *_, text in clips]
    header(f"{len(clips)} clips, {len(' '.join(truth).split())} words", "WER, %")
    row("the talker alone", 100 * jiwer.wer(truth, [transcribe(clip[2]) for clip in clips]))
    row("no canceller", 100 * jiwer.wer(truth, [transcribe(clip[0]) for clip in clips]))
    for name in STREAMS:
        heard = [transcribe(run_stream(name, mic, ref, RATE)) for mic, ref, *_ in clips]
        row(name, 100 * jiwer.wer(truth, heard))


if __name__ == "__main__":
    main()
