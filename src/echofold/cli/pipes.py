"""`echofold cancel --raw`: the streaming canceller between two programs."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from threading import Event
from typing import Any, BinaryIO

import numpy as np

from echofold.audio.files import READABLE_SUFFIXES
from echofold.audio.levels import Signal
from echofold.audio.outputs import check_output, whole
from echofold.audio.pcm import Layout
from echofold.cli.console import say
from echofold.cli.shared import NO_ECHO, split_channels
from echofold.echo.canceller import Canceller
from echofold.echo.streams import in_step
from echofold.errors import EchofoldError
from echofold.interrupts import as_stop_request

_STANDARD = Path("-")
_BLOCK_S = 0.01


def cancel_pipes(
    mic: Path,
    ref: Path | None,
    output: Path,
    inputs: list[Path],
    layouts: tuple[str, str],
    chosen: tuple[str | None, str | None],
    options: dict[str, Any],
) -> None:
    for path in (mic, ref, output):
        if path and path.suffix.lower() in READABLE_SUFFIXES:
            raise EchofoldError(
                f"with --raw all audio is raw PCM, but {path} is named as an audio file"
            )
    mic_layout, ref_layout = Layout.parse(layouts[0]), Layout.parse(layouts[1 if ref else 0])
    heard, played = split_channels(
        *chosen, mic_layout.channels, ref_layout.channels if ref else None
    )
    canceller = Canceller(mic_layout.rate, len(heard), len(played), ref_layout.rate, **options)
    found = False

    def blocks(mic_file: BinaryIO, ref_file: BinaryIO | None) -> Iterator[tuple[Signal, Signal]]:
        step, mic_samples, ref_samples = round(_BLOCK_S * mic_layout.rate), 0, 0
        while len(block := mic_layout.decode(mic_file.read(step * mic_layout.frame_bytes))):
            mic_samples += len(block)
            loopback = block
            if ref_file:
                due = -(-mic_samples * ref_layout.rate // mic_layout.rate) - ref_samples
                ref_samples += due
                loopback = ref_layout.decode(ref_file.read(due * ref_layout.frame_bytes))
            yield block[:, heard], loopback[:, played]
        if not mic_samples:
            raise EchofoldError(f"{'standard input' if mic == _STANDARD else mic} is empty")

    with ExitStack() as stack:
        sink = _open_output(stack, output, inputs)
        sources = _open_input(stack, mic), _open_input(stack, ref) if ref else None
        # A file can be read again, so there an interrupt leaves no output.
        stop = Event() if sources[0].seekable() else stack.enter_context(as_stop_request())
        for out in in_step(canceller, takewhile(lambda _: not stop.is_set(), blocks(*sources))):
            sink.write(np.ascontiguousarray(out).tobytes())
            sink.flush()
            found = found or canceller.stats.locked
    if not found:
        say(NO_ECHO)


def _open_input(stack: ExitStack, path: Path) -> BinaryIO:
    return sys.stdin.buffer if path == _STANDARD else stack.enter_context(path.open("rb"))


def _open_output(stack: ExitStack, path: Path, inputs: list[Path]) -> BinaryIO:
    if path == _STANDARD:
        return sys.stdout.buffer
    if not path.is_fifo():
        check_output(path, inputs)
        if _STANDARD in inputs and path.exists() and os.path.samestat(os.fstat(0), path.stat()):
            raise EchofoldError(f"the output {path} is also standard input; choose another name")
        path = stack.enter_context(whole(path))
    return stack.enter_context(path.open("wb"))
