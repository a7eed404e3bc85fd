"""A canceller run over a stream that ends, with its latency taken out."""

from collections.abc import Iterable, Iterator

from echofold.audio.levels import Signal
from echofold.echo.canceller import Canceller


def in_step(canceller: Canceller, blocks: Iterable[tuple[Signal, Signal]]) -> Iterator[Signal]:
    """Cancel (mic, ref) blocks. In all, the output is as long as `mic` and lines up with it."""
    early, started = canceller.latency, False
    for mic, ref in blocks:
        out, started = canceller.process(mic, ref), True
        yield out[early:]
        early = max(early - len(out), 0)
    if started:
        yield canceller.flush()[early:]
