"""Features to words, as a stream."""

import numpy as np
import torch

from echofold.audio.levels import Signal
from echofold.speech.transducer.emformer import Context
from echofold.speech.transducer.model import Model
from echofold.speech.transducer.search import Beam, Emission, Greedy
from echofold.speech.transducer.sizes import FIRST_END_S, FRAME_S, MELS, STACK
from echofold.speech.transducer.units import SPEAKER_TOKENS, UNKNOWN, WORD_END
from echofold.transcripts.words import SPEAKERS, Speaker, Word

_MOST_SEGMENTS = 32  # in one pass: attention costs their square
_PAUSE_FRAMES = 25  # after 1.5 s with no unit, the predictor starts afresh, as in training
_TAIL_FRAMES = 6  # of silence after the end, in which the last word can still come out
_LETTER_S = 0.07  # a transducer marks only a word's end, so its start is guessed from its length
_LONGEST_WORD = 100  # letters
_SPEAKER_OF = {token: speaker for speaker, token in SPEAKER_TOKENS.items()}


class Decoder:
    """`beam` is the number of hypotheses: 1 is the greedy search."""

    def __init__(self, model: Model, beam: int = 1) -> None:
        self._model, self._beam, self._sizes = model, beam, model.network.sizes
        self._held = np.zeros((0, self._sizes.beams, MELS), np.float32)
        self._context: Context | None = None
        self._search: Greedy | Beam | None = None
        self._frame = self._last_unit_frame = 0
        self._speaker: Speaker = "self"
        self._letters, self._ends_s = "", dict.fromkeys(SPEAKERS, 0.0)
        self._length_s = np.inf

    @torch.no_grad()
    def feed(self, features: Signal) -> list[Word]:
        """Take (frames, beams, mels)."""
        sizes, network, words = self._sizes, self._model.network, []
        held, stride = np.concatenate([self._held, features]), sizes.segment * STACK
        while (count := min((len(held) - sizes.feature_frames(0)) // stride, _MOST_SEGMENTS)) > 0:
            block = torch.from_numpy(held[None, : sizes.feature_frames(count)])
            encoded, self._context = network.encode(block.to(network.output.weight), self._context)
            held = held[count * stride :]
            for segment in encoded[0].split(sizes.segment):
                now_s = FIRST_END_S + (self._frame + sizes.segment + sizes.right - 1) * FRAME_S
                for frame in segment:
                    words += self._step(frame, min(now_s, self._length_s))
        self._held = held.copy()
        return words

    def finish(self, length_s: float) -> list[Word]:
        """The words that remain when the audio has ended, after `length_s` in all."""
        self._length_s, sizes = length_s, self._sizes
        frames = (sizes.segment + sizes.right + _TAIL_FRAMES) * STACK
        words = self.feed(np.zeros((frames, sizes.beams, MELS), np.float32))
        return words + self._close(length_s)

    def _step(self, encoded: torch.Tensor, now_s: float) -> list[Word]:
        if self._search is None:
            network = self._model.network
            self._search = Greedy(network) if self._beam == 1 else Beam(network, self._beam)
        words = self._take(self._search.step(encoded, self._frame), now_s)
        self._frame += 1
        if self._last_unit_frame and self._frame - self._last_unit_frame > _PAUSE_FRAMES:
            words += self._close(now_s)
        return words

    def _close(self, now_s: float) -> list[Word]:
        words = self._take(self._search.finish(), now_s) if self._search else []
        words += self._word(now_s)
        self._search, self._last_unit_frame = None, 0
        return words

    def _take(self, emissions: list[Emission], now_s: float) -> list[Word]:
        words = []
        for unit, frame in emissions:
            if unit in _SPEAKER_OF:
                words += self._word(now_s)
                self._speaker = _SPEAKER_OF[unit]
            elif unit != UNKNOWN:
                self._letters += self._model.units.texts[unit]
            self._last_unit_frame = frame
            if self._letters.endswith(WORD_END) or len(self._letters) > _LONGEST_WORD:
                words += self._word(now_s)
        return words

    def _word(self, now_s: float) -> list[Word]:
        """The letters so far as a word, if there are any."""
        text, self._letters = self._letters.replace(WORD_END, ""), ""
        if not text:
            return []
        before_s = self._ends_s[self._speaker]
        heard_s = FIRST_END_S + self._last_unit_frame * FRAME_S - self._model.lag_s
        end_s = self._ends_s[self._speaker] = max(min(heard_s, now_s), before_s)
        start_s = max(end_s - _LETTER_S * (len(text) + 1), before_s)
        return [Word(text, self._speaker, round(start_s, 3), round(end_s, 3), round(now_s, 3))]
