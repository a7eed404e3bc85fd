"""The transducer as an engine of `Transcriber`. Importing this needs no PyTorch."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from echofold.audio.blocks import as_block, check_finite, whole_number
from echofold.audio.geometry import Array, load_geometry
from echofold.audio.levels import Signal
from echofold.compiled.threads import OneThread
from echofold.errors import EchofoldError
from echofold.extras import optional
from echofold.speech.transducer.features import Features
from echofold.speech.transducer.sizes import RATE
from echofold.transcripts.words import Word

if TYPE_CHECKING:
    from echofold.speech.transducer.model import Model

_BLOCK = 8 * RATE  # a longer block is taken in parts, which keeps memory flat
_WIDEST_BEAM = 64


class TransducerEngine:
    """Turns echo-cancelled microphone blocks at 16 kHz into words, in constant memory.

    Args:
        model: a file from `echofold train transducer`, or a model already loaded from one.
        geometry: the array, which must be the one that the model was trained for.
        beam: hypotheses to keep. 1 is the greedy search, which has the least delay.
    """

    def __init__(
        self, model: "Model | str | os.PathLike[str] | None", geometry: Array | None, beam: int = 1
    ) -> None:
        if model is None:
            raise EchofoldError(
                "the transducer engine needs a trained model, and none ships with echofold: train "
                "one on your corpus with `echofold train transducer`, and give it as the model"
            )
        if geometry is None:
            raise EchofoldError("the transducer engine needs an array of microphones")
        for module in ("torch", "sentencepiece"):
            optional(module, "train", "the transducer engine")
        from echofold.speech.transducer.decoder import Decoder
        from echofold.speech.transducer.model import Model, load

        self.model = model if isinstance(model, Model) else load(Path(model))
        self._geometry = load_geometry(geometry)
        self.model.check(self._geometry)
        self._features, self._samples = Features(self.model.beams), 0
        self._decoder = Decoder(self.model, whole_number("beam", beam, 1, _WIDEST_BEAM))
        self._one_thread = OneThread()

    def feed(self, block: Signal) -> list[Word]:
        """Take (samples, mics) of any length, and give the words that have become final."""
        block, words = as_block("mic", block), []
        self._geometry.check("mic", block)
        check_finite("mic", block, self._samples)
        with self._one_thread():
            for start in range(0, len(block), _BLOCK):
                if len(features := self._features.feed(block[start : start + _BLOCK])):
                    words += self._decoder.feed(features)
        self._samples += len(block)
        return words

    def finish(self) -> list[Word]:
        """The last words. The stream ends here."""
        with self._one_thread():
            return self._decoder.finish(self._samples / RATE)
