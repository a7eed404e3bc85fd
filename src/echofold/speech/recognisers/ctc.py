"""A CTC model from the transformers library, decoded greedily."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.extras import optional
from echofold.scenes.utterance import Timed
from echofold.speech.beams import RATE

_WORD_START = "▁"  # SentencePiece's mark; models of letters have a delimiter token in its place


class Ctc:
    def __init__(self, folder: Path) -> None:
        library = optional("transformers", "transcribe", "transcribing")
        library.logging.disable_progress_bar()
        safely = {"trust_remote_code": False, "local_files_only": True}
        try:
            self._processor = library.AutoProcessor.from_pretrained(folder, **safely)
            self._model = library.AutoModelForCTC.from_pretrained(
                folder, use_safetensors=True, dtype=torch.float32, **safely
            ).eval()
            tokenizer = self._processor.tokenizer
        except Exception as error:  # the library's errors share no other base
            raise EchofoldError(
                f"{folder} is neither a Whisper nor a CTC model: {str(error)[:300]}"
            ) from error
        delimiter = getattr(tokenizer, "word_delimiter_token", None)
        silent = {*tokenizer.all_special_ids, self._model.config.pad_token_id}
        self._pieces = {
            index: _WORD_START if piece == delimiter else piece
            for piece, index in tokenizer.get_vocab().items()
            if piece == delimiter or index not in silent
        }

    def __call__(self, audio: Signal, said: Sequence[Timed] = ()) -> list[Timed]:
        inputs = self._processor.feature_extractor(audio, sampling_rate=RATE, return_tensors="pt")
        with torch.inference_mode():
            best = self._model(**inputs).logits[0].argmax(-1).numpy()
        frame_s = len(audio) / RATE / len(best)
        starts = np.flatnonzero(np.diff(best, prepend=-1))
        words = [Timed("", 0, 0)]
        for start, end in zip(starts, [*starts[1:], len(best)], strict=True):
            piece = self._pieces.get(int(best[start]), "")
            if piece.startswith(_WORD_START):
                words.append(Timed("", 0, 0))
            if letters := piece.lstrip(_WORD_START):
                text, start_s, _ = words.pop()
                began = start_s if text else float(start * frame_s)
                words.append(Timed(text + letters, began, float(end * frame_s)))
        done_s = said[-1].end_s if said else 0
        return [word for word in words if word.text and word.start_s + word.end_s > 2 * done_s]
