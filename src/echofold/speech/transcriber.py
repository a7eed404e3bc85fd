"""Who said what, from a whole recording or block by block."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from echofold import defaults
from echofold.audio.blocks import RATES_HZ, as_block, number, whole_number
from echofold.audio.geometry import MOST_MICS, Array
from echofold.audio.levels import Signal
from echofold.audio.tracks import Track
from echofold.echo.canceller import Canceller
from echofold.echo.options import MOST_SPEAKERS, REF_RATES_HZ
from echofold.echo.playback import Playback
from echofold.echo.recordings import checked
from echofold.speech.chain import ENGINES, INTERVAL_S, NO_CANCELLER, Chain, File, Sink
from echofold.speech.listener import Listener
from echofold.speech.recordings import transcribe_tracks
from echofold.transcripts.words import Word


def transcribe(
    mic: Signal,
    ref: Signal | None,
    rate: int,
    array: Array | None = None,
    *,
    ref_rate: int | None = None,
    engine: str = ENGINES[0],
    model: File | None = None,
    language: str | None = None,
    separator: File | None = None,
    playback: bool = False,
    separated: Sink | None = None,
    engine_options: dict[str, Any] | None = None,
    method: str = defaults.METHOD,
    **cancelling: Any,
) -> list[Word]:
    """The words of the wearer ("self") and the partner ("other"), in order of their start.

    `mic` and `ref` are as `cancel` takes them, and `ref` is None where nothing was played. The
    options are those of `Transcriber`.
    """
    chain = Chain(array, engine, model, language, separator, playback, engine_options or {})
    chain.check("mic", as_block("mic", mic))
    rate = whole_number("the microphone's rate", rate, *RATES_HZ)
    ref_rate = whole_number("the reference's rate", ref_rate or rate, *REF_RATES_HZ)
    heard = Track.of_array(checked("mic", mic, MOST_MICS), rate)
    played = None if ref is None else Track.of_array(checked("ref", ref, MOST_SPEAKERS), ref_rate)
    cancelling["method"] = method
    return transcribe_tracks(heard, played, chain, cancelling, separated=separated)


class Transcriber:
    """Transcribes block by block, in flat memory. Each call gives the words that have settled.

    A call may spend a second in the recogniser, so make none from an audio callback. One thread
    may `play` and `interrupt` while another calls `capture`.

    Args:
        rate: of the microphones, 8 to 96 kHz.
        array: "glasses5", "aria", a geometry or its file. None is one microphone, whose talker
            is "self".
        speakers, ref_rate, method: as for `Canceller`, whose other keywords pass on to it. The
            method "none" cancels nothing.
        engine: "pretrained", or "transducer" for a model from `echofold train transducer`.
        model: a Whisper or CTC model's name or folder, or the transducer's.
        language: such as "de", for a multilingual Whisper model. By default it is detected.
        separator: a file from `echofold train separator`, in place of the shipped one.
        playback: with one microphone, also transcribe the playback, as "other".
        interval_s: between captions of a talker who goes on. None waits for 30 s of their speech,
            which costs far less.
        separated: a function that is given the two talkers' audio, (samples, 2) at 16 kHz.
        engine_options: keywords of the transducer engine.
    """

    def __init__(
        self,
        rate: int,
        array: Array | None = None,
        speakers: int = 1,
        ref_rate: int | None = None,
        *,
        engine: str = ENGINES[0],
        model: File | None = None,
        language: str | None = None,
        separator: File | None = None,
        playback: bool = False,
        interval_s: float | None = INTERVAL_S,
        separated: Sink | None = None,
        engine_options: dict[str, Any] | None = None,
        method: str = defaults.METHOD,
        **cancelling: Any,
    ) -> None:
        chain = Chain(array, engine, model, language, separator, playback, engine_options or {})
        interval_s = None if interval_s is None else number("interval_s", interval_s, 0.1, 20)
        self._cancels = method != NO_CANCELLER
        options = chain.cancelling(cancelling)
        options["method"] = method if self._cancels else defaults.METHOD
        self.canceller = Canceller(rate, chain.mics, speakers, ref_rate, **options)
        self.rate, self.mics = self.canceller.rate, chain.mics
        self._chain, self._new = chain, partial(Listener, chain, self.rate, interval_s, separated)
        self._begin()

    def _begin(self) -> None:
        self._listener, self._samples = self._new(), 0
        self._early = self.canceller.latency * self._cancels  # output from before the start
        self._queue = Playback(self.rate, self.canceller.ref_rate, self.canceller.speakers)
        self._played = np.zeros((0, self.canceller.speakers), np.float32)

    def process(self, mic: Signal, ref: Signal) -> list[Word]:
        """`play(ref)` and then `capture(mic)`."""
        heard = self._checked(mic)
        clean = self.canceller.process(heard, ref)
        if self._chain.playback:
            self._queue.put(as_block("ref", ref), about_to_take=len(heard))
        return self._hear(clean if self._cancels else heard)

    def play(self, ref: Signal) -> None:
        """Queue playback at `ref_rate`, at any pace."""
        self.canceller.play(ref)
        if self._chain.playback:
            self._queue.put(as_block("ref", ref))

    def interrupt(self) -> None:
        """Drop the playback that has not yet been played."""
        self.canceller.interrupt()
        self._queue.clear()

    def capture(self, mic: Signal) -> list[Word]:
        """Take one block, against as much queued playback as there is."""
        heard = self._checked(mic)
        clean = self.canceller.capture(heard)
        return self._hear(clean if self._cancels else heard)

    def flush(self) -> list[Word]:
        """End the stream, and give its last words. Times start again in one that follows."""
        words = self._pass_on(self.canceller.flush()) if self._cancels else []
        words = self._stamped(words + self._listener.finish())
        self._begin()
        return words

    def _checked(self, mic: Signal) -> Signal:
        heard = as_block("mic", mic)
        self._chain.check("mic", heard)
        return heard

    def _hear(self, clean: Signal) -> list[Word]:
        self._samples += len(clean)
        if self._chain.playback:
            self._played = np.concatenate([self._played, self._queue.take(len(clean))])
        return self._stamped(self._pass_on(clean))

    def _pass_on(self, clean: Signal) -> list[Word]:
        clean, self._early = clean[self._early :], max(self._early - len(clean), 0)
        played, self._played = self._played[: len(clean)], self._played[len(clean) :]
        return self._listener.hear(clean, played)

    def _stamped(self, words: list[Word]) -> list[Word]:
        return [replace(word, emitted=self._samples / self.rate) for word in words]
