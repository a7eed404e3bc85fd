"""Transcribes a whole recording in flat memory, with the benefit of looking ahead."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from echofold.audio.blocks import RATES_HZ, whole_number
from echofold.audio.levels import Signal
from echofold.audio.tracks import Track, spans
from echofold.echo.lineup import line_up
from echofold.echo.options import Options
from echofold.echo.recordings import new_job
from echofold.errors import EchofoldError
from echofold.speech.beams import RATE
from echofold.speech.chain import NO_CANCELLER, Chain, Sink
from echofold.speech.listener import Listener
from echofold.transcripts.words import Word

_NAMED = ("method", "suppress", "prior", "tail_s", "strength", "weights", "delay_s")


def transcribe_tracks(
    mic: Track,
    ref: Track | None,
    chain: Chain,
    cancelling: dict[str, Any],
    *,
    separated: Sink | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> list[Word]:
    """`cancelling` holds a `method`, and any other keywords of `echofold.cancel`."""
    whole_number("the microphone's rate", mic.rate, *RATES_HZ)
    if chain.playback and ref is None:
        raise EchofoldError("transcribing the playback needs a reference")
    mic = mic.resampled(RATE)
    blocks = cancelled(mic, ref, chain.cancelling(cancelling))
    listener = Listener(chain, RATE, None, separated)
    played = _as_heard(mic, ref.resampled(RATE)) if ref and chain.playback else None
    words, at = [], 0
    for block in blocks:
        words += listener.hear(block, played.read(at, at + len(block)) if played else None)
        at += len(block)
        progress(at / mic.samples)
    words += listener.finish()
    return sorted((replace(word, emitted=None) for word in words), key=lambda word: word.start)


def cancelled(mic: Track, ref: Track | None, cancelling: dict[str, Any]) -> Iterator[Signal]:
    """The blocks of a 16 kHz `mic` without the echo."""
    if ref is None or cancelling.get("method") == NO_CANCELLER:
        return mic.blocks()
    options = canceller_options(mic.channels, ref.channels, ref.rate, cancelling)
    return new_job(mic, ref, options).blocks()


def canceller_options(
    mics: int, speakers: int, ref_rate: int, cancelling: dict[str, Any]
) -> Options:
    named = {name: value for name, value in cancelling.items() if name in _NAMED}
    settings = {name: value for name, value in cancelling.items() if name not in _NAMED}
    return Options(RATE, mics, speakers, ref_rate, **named, settings=settings)


def _as_heard(mic: Track, ref: Track) -> Track:
    """The reference on the microphone's clock, through any offset, gap and jump."""

    def blocks() -> Iterator[Signal]:
        pieces = line_up(mic, ref, lambda share: None)
        ends = [piece.start for piece in pieces[1:]] + [mic.samples]
        for piece, end in zip(pieces, ends, strict=True):
            resumed = min(piece.start + piece.gap, end)
            for start, stop in spans(piece.start, resumed):
                yield ref.read(start - stop, 0)  # silence
            for start, stop in spans(resumed, end):
                yield ref.read(start - piece.offset, stop - piece.offset)

    return Track.of_blocks(blocks(), ref.channels, RATE)
