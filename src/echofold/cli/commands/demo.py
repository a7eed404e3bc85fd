"""`echofold demo`."""

from pathlib import Path
from typing import Annotated

import typer

from echofold.cli import shared
from echofold.cli.console import say
from echofold.errors import EchofoldError

_MARK = "README.txt"
_NOTE = """Made by `echofold demo`, which replaces these files each time it runs.
A simulated call in a simulated room, with synthetic voices.
"""


def demo(
    folder: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")] = Path(
        "echofold-demo"
    ),
    linear: shared.Linear = False,
) -> None:
    """Make a scene with double talk, cancel it, and write the audio and a plot."""
    from echofold.audio import files
    from echofold.cli.cancelling import Outputs, cancel_files, report
    from echofold.scenes.demo import demo_call

    before, playback, after, plot = paths = [
        folder / name for name in ("before.wav", "playback.wav", "after.wav", "before-after.png")
    ]
    mark = folder / _MARK
    ours = mark.is_file() and mark.read_bytes() == _NOTE.encode()
    if not ours and any(path.exists() for path in (*paths, mark)):
        raise EchofoldError(
            f"{folder} holds files that the demo would replace; name another folder"
        )
    folder.mkdir(parents=True, exist_ok=True)
    mark.write_bytes(_NOTE.encode())

    call = demo_call()
    files.write(before, call.mic, call.rate)
    files.write(playback, call.ref, call.rate)
    options = {"suppress": not linear}
    report(cancel_files(before, playback, Outputs(after, plot), (None, None), options), after)
    say(f"Compare it with {before}, and see {plot}.")
