"""Writes down one talker: joins their stretches of speech, and decides when to call the recogniser.

A call costs the same however short its audio, and whole sentences are recognised far better than
pieces. So a recording waits for a full window, and a live stream hears recent speech again.
"""

import numpy as np

from echofold.audio.levels import Signal, at_level, gain
from echofold.scenes.utterance import Timed
from echofold.speech.frames import FRAME_S, HOP
from echofold.speech.gate import Gate
from echofold.speech.recognisers.protocol import LONGEST_S, Recogniser
from echofold.transcripts.words import Speaker, Word

_WINDOW = int((LONGEST_S - 0.5) / FRAME_S)  # frames
_CUT_WITHIN = int(10 / FRAME_S)  # a full window is cut at the deepest pause this near its end
_PAUSE = int(0.3 / FRAME_S)
_IDLE = int(60 / FRAME_S)  # speech this old waits for no more
_UNSETTLED_S = 0.45  # live, a word that ends this near the newest audio may yet change
_CONTEXT_S = (5.0, 10.0)  # live, speech already written is kept for this long, at least and at most
_UNREAD_S = 2.0  # Whisper may stop at a sentence's end, so this much left over is heard again
_LEVEL = gain(-23)


class Scribe:
    """`interval_s` is the time between calls while the talker goes on; None waits for a window."""

    def __init__(self, speaker: Speaker, recognise: Recogniser, interval_s: float | None) -> None:
        self._speaker, self._recognise, self._interval_s = speaker, recognise, interval_s
        self._gate = Gate()
        self._frames: list[Signal] = []  # those that the gate passed, end to end
        self._numbers: list[int] = []  # of each in the whole stream
        self._said: list[Timed] = []  # in those frames
        self._heard = 0  # how many of them the last call had
        self._finished = 0  # how many of them can give no more words

    @property
    def settled_s(self) -> float:
        """Every word that ends before this time has been given."""
        done = max(self._finished, int(self._said[-1].end_s / FRAME_S) if self._said else 0)
        return FRAME_S * (self._numbers[done] if done < len(self._numbers) else self._gate.decided)

    def feed(self, audio: Signal, speech: Signal) -> list[Word]:
        """Take (frames × HOP,) samples, and the probability of speech in each frame."""
        words = []
        for frame, probability in zip(audio.reshape(-1, HOP), speech.tolist(), strict=True):
            for number, passed in self._gate.step(frame.copy(), probability):
                self._numbers.append(number)
                self._frames.append(passed)
            if len(self._frames) >= _WINDOW:
                words += self._write_up_to(self._deepest_pause())
            elif self._frames and self._gate.frames - self._numbers[-1] > _IDLE:
                words += self.finish()
        return words

    def caption(self) -> list[Word]:
        """Live, the words that have settled, if a call is due."""
        if self._interval_s is None or self._finished == len(self._frames):
            return []
        if self._gate.open and (len(self._frames) - self._heard) * FRAME_S < self._interval_s:
            return []
        found, self._heard = self._call(len(self._frames)), len(self._frames)
        if self._gate.open:
            horizon_s = self._heard * FRAME_S - _UNSETTLED_S
            found = [word for word in found[:-1] if word.end_s <= horizon_s]
        else:
            self._finished = self._heard
        self._said += found
        words = self._placed(found)
        self._shorten_context()
        return words

    def finish(self) -> list[Word]:
        return self._write_up_to(len(self._frames))

    def _write_up_to(self, end: int) -> list[Word]:
        words = self._placed(self._call(end)) if end > self._finished else []
        self._drop(end)
        return words

    def _call(self, end: int) -> list[Timed]:
        audio = at_level(np.concatenate(self._frames[:end]), _LEVEL)
        words = self._recognise(audio, self._said) if audio.any() else []
        start_s = 0.0
        while (last := words or self._said) and start_s < last[
            -1
        ].end_s < end * FRAME_S - _UNREAD_S:
            start_s = last[-1].end_s
            more = self._recognise(audio[round(start_s / FRAME_S) * HOP :], ())
            words += [Timed(text, start + start_s, stop + start_s) for text, start, stop in more]
        return words

    def _deepest_pause(self) -> int:
        first = max(_WINDOW - _CUT_WITHIN, min(self._heard, _WINDOW - _PAUSE))
        power = np.square(self._frames[first:_WINDOW]).sum(1)
        return first + int(np.convolve(power, np.hanning(_PAUSE), "valid").argmin()) + _PAUSE // 2

    def _shorten_context(self) -> None:
        least_s, most_s = _CONTEXT_S
        now_s = len(self._frames) * FRAME_S
        if now_s <= most_s:
            return
        ends = [word.end_s for word in self._said if word.end_s <= now_s - least_s]
        if ends:
            self._drop(round(ends[-1] / FRAME_S), len(ends))
        elif not self._said:
            self._drop(round((now_s - least_s) / FRAME_S))

    def _drop(self, frames: int, words: int | None = None) -> None:
        del self._frames[:frames], self._numbers[:frames], self._said[:words]
        gone_s = frames * FRAME_S
        self._said = [Timed(text, start - gone_s, end - gone_s) for text, start, end in self._said]
        self._heard, self._finished = max(self._heard - frames, 0), max(self._finished - frames, 0)

    def _placed(self, found: list[Timed]) -> list[Word]:
        """Back on the stream's clock. A word that spans a join goes where most of it is."""
        numbers, words = np.array(self._numbers), []
        for text, start_s, end_s in found:
            first = min(max(int(start_s / FRAME_S), 0), len(numbers) - 1)
            spanned = numbers[first : max(round(end_s / FRAME_S), first + 1)]
            runs = np.split(spanned, np.flatnonzero(np.diff(spanned) > 1) + 1)
            run = max(reversed(runs), key=len)
            start, end = (round(float(n) * FRAME_S, 3) for n in (run[0], run[-1] + 1))
            words.append(Word(text, self._speaker, start, end))
        return words
