"""Live captions on standard output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from echofold.audio.levels import Signal
from echofold.audio.tracks import Track
from echofold.cli.console import printable, say
from echofold.integrations.captions import captioning
from echofold.speech.chain import INTERVAL_S, Chain
from echofold.speech.listener import Listener
from echofold.transcripts import files
from echofold.transcripts.words import Word, turns


@contextmanager
def showing_captions(
    chain: Chain, playback: Track, transcript: Path | None
) -> Iterator[Callable[[Signal], None]]:
    """Gives a sink for cancelled blocks. A line grows for as long as one talker goes on."""
    if transcript:
        files.format_of(transcript)
    kept: list[Word] = []
    speaker = None

    def show(words: list[Word]) -> None:
        nonlocal speaker
        kept.extend(words if transcript else ())
        for turn in turns(words):
            if turn[0].speaker != speaker:
                print("\n" * bool(speaker), f"{turn[0].speaker}:", sep="", end="")
            speaker = turn[0].speaker
            print("", *(printable(word.text) for word in turn), end="", flush=True)

    listener = Listener(chain, playback.rate, INTERVAL_S)
    say("Listening. Ctrl-C ends it.")
    with captioning(listener, playback, show) as take:
        yield take
    if speaker:
        print()
    if transcript:
        files.write(transcript, sorted(kept, key=lambda word: word.start))
