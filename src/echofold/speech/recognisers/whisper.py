"""Whisper in int8 through CTranslate2: one window a call, with word times from its attention."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.tokenizer import Tokenizer
from faster_whisper.transcribe import get_compression_ratio, get_suppressed_tokens

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.jobs.runner import cores
from echofold.scenes.utterance import Timed
from echofold.speech.beams import RATE

_BEAM = 5
_TOKENS_PER_S = 12  # more than anyone says, in any script; it bounds a decoder that loops
_MOST_TOKENS = 440
_FEWEST_TOKENS_PER_S = 1  # it can answer a whole window with "Thank you"; timestamps stop that
_LOOPING = 2.4  # text that compresses this well is a loop
_NO_SPEECH, _UNSURE = 0.6, -1.0  # Whisper's own rule: a probability, and a mean log probability


class Whisper:
    def __init__(self, folder: Path, language: str | None, name: str) -> None:
        if not (folder / "tokenizer.json").is_file():
            raise EchofoldError(f"{name} has no tokenizer.json")
        threads = int(os.environ.get("OMP_NUM_THREADS") or min(cores(), 4))
        try:
            self._model = WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=threads)
        except (RuntimeError, ValueError, MemoryError) as error:
            raise EchofoldError(f"cannot load {name} as a Whisper model: {error}") from error
        known = self._model.supported_languages
        if language is not None and language not in known:
            raise EchofoldError(f"{name} knows {', '.join(known)}, but not {language!r}")
        self._language = language or (known[0] if len(known) == 1 else None)
        self._suppressed = list(get_suppressed_tokens(self._tokenizer(known[0]), [-1]))

    def __call__(self, audio: Signal, said: Sequence[Timed] = ()) -> list[Timed]:
        extractor, network = self._model.feature_extractor, self._model.model
        mels = extractor(audio, padding=400)[:, : extractor.nb_max_frames]
        frames = min(len(audio) // extractor.hop_length, mels.shape[1])
        silence = mels.max() - 2  # where the extractor floors a padded window
        rest = ((0, 0), (0, extractor.nb_max_frames - mels.shape[1]))
        encoded = self._model.encode(np.pad(mels, rest, constant_values=silence))
        tokenizer = self._tokenizer(
            self._language or network.detect_language(encoded)[0][0][0][2:-2]
        )

        given = tokenizer.encode("".join(f" {word.text}" for word in said))
        tokens = self._decode(encoded, tokenizer, given, len(audio) / RATE)
        if len(tokens) <= len(given):
            return []
        words: list[Timed] = []
        counted = 0
        for piece in self._model.find_alignment(tokenizer, [tokens], encoded, max(frames, 2))[0]:
            counted += len(piece["tokens"])
            text, start_s, end_s = piece["word"], float(piece["start"]), float(piece["end"])
            if counted - len(piece["tokens"]) < len(given):
                continue
            wordless = not any(map(str.isalnum, text))
            if words and (wordless or (text.isascii() and not text.startswith(" "))):
                last = words.pop()
                words.append(
                    Timed(last.text + text.strip(), *last[1:2], last.end_s if wordless else end_s)
                )
            elif not wordless:
                words.append(Timed(text.strip(), start_s, end_s))
        return words

    def _decode(self, encoded: Any, tokenizer: Any, given: list[int], seconds: float) -> list[int]:
        """All of the text's tokens, the `given` ones first; none if it is no speech."""
        prompt = [*tokenizer.sot_sequence, tokenizer.no_timestamps, *given]
        most = min(len(prompt) + 8 + round(_TOKENS_PER_S * seconds), _MOST_TOKENS)

        def search(prompt: list[int], no_repeats: int = 0) -> tuple[list[int], Any]:
            (result,) = self._model.model.generate(
                encoded,
                [prompt],
                beam_size=_BEAM,
                max_length=min(2 * most, 448),
                no_repeat_ngram_size=no_repeats,
                suppress_blank=not given,
                suppress_tokens=self._suppressed,
                return_scores=True,
                return_no_speech_prob=True,
            )
            return [token for token in result.sequences_ids[0] if token < tokenizer.eot], result

        tokens, result = search(prompt)
        if not given and len(tokens) < _FEWEST_TOKENS_PER_S * seconds:
            timed = search(list(tokenizer.sot_sequence))
            tokens, result = max((tokens, result), timed, key=lambda one: one[1].scores[0])
        if get_compression_ratio(tokenizer.decode(tokens)) >= _LOOPING:
            tokens, result = search(prompt, no_repeats=4)
        return [] if result.no_speech_prob > _NO_SPEECH and result.scores[0] < _UNSURE else tokens

    def _tokenizer(self, language: str) -> Any:
        multilingual = self._model.model.is_multilingual
        return Tokenizer(self._model.hf_tokenizer, multilingual, "transcribe", language)
