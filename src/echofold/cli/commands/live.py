"""`echofold live`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from echofold import defaults
from echofold.audio.outputs import check_output
from echofold.cli import shared
from echofold.cli.console import printable, say
from echofold.errors import EchofoldError

if TYPE_CHECKING:
    from echofold.integrations.soundcard import Reading

_METER_WIDTH, _METER_RANGE_DB = 12, 72


def live(
    playback: Annotated[
        Path | None, typer.Argument(metavar="PLAYBACK", help="The audio file to play.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where the cleaned microphone goes.")
    ] = None,
    input_device: Annotated[str | None, typer.Option(help="A number, or part of a name.")] = None,
    output_device: Annotated[str | None, typer.Option(help="A number, or part of a name.")] = None,
    list_devices: Annotated[
        bool, typer.Option("--list-devices", help="Show the audio devices.")
    ] = False,
    rate: Annotated[int | None, typer.Option(help="In Hz. Default: the input device's.")] = None,
    mics: Annotated[int, typer.Option(help="Input channels to record.")] = 1,
    seconds: Annotated[
        float | None,
        typer.Option(
            min=0.1, max=86_400, help="How long to record. Default: to a second after the playback."
        ),
    ] = None,
    linear: shared.Linear = False,
    strength: shared.Strength = defaults.STRENGTH,
    tail_s: shared.Tail = defaults.TAIL_S,
    weights: shared.Weights = None,
) -> None:
    """Play a file, and record the microphone without its echo. Ctrl-C ends the recording."""
    from echofold.integrations import soundcard

    if list_devices:
        print(*map(printable, soundcard.describe_devices().splitlines()), sep="\n")
        return
    if playback is None or output is None:
        raise EchofoldError("give a file to play, and --output for the recording")
    check_output(output, [path for path in (playback, weights) if path])

    from echofold.audio import files
    from echofold.echo.canceller import Canceller

    files.check_writable(output)
    devices = soundcard.choose_devices(input_device, output_device)
    track = files.read(playback).track
    canceller = Canceller(
        rate or devices.rate,
        mics,
        track.channels,
        suppress=not linear,
        tail_s=tail_s,
        strength=strength,
        weights=weights,
    )
    track = track.resampled(canceller.rate)
    samples = round(seconds * track.rate) if seconds else track.samples + track.rate
    with files.writer(output, track.rate, mics, samples) as write:
        result = soundcard.play_and_record(canceller, track, samples, devices, write, _show_meter)
    if sys.stderr.isatty():
        print(file=sys.stderr)
    say(f"Wrote {output} ({result.samples / track.rate:.1f} s).")
    if not result.echo_found:
        say(shared.NO_ECHO)
    if result.dropouts:
        say(f"Times that the audio device dropped samples: {result.dropouts}.")
    if result.failure:
        raise EchofoldError(f"the recording ended early: {result.failure}")


def _show_meter(reading: "Reading") -> None:
    def bar(level_db: float) -> str:
        return ("#" * round(_METER_WIDTH * (1 + min(level_db, 0) / _METER_RANGE_DB))).ljust(
            _METER_WIDTH, "."
        )

    if sys.stderr.isatty():
        stats = reading.stats
        echo = (
            f"echo {stats.delay_ms:4.0f} ms -{max(stats.erle_db, 0):2.0f} dB"
            if stats.locked
            else "no echo found"
        )
        levels = f"in {bar(reading.mic_db)}  out {bar(reading.clean_db)}"
        line = f"{reading.time_s:5.1f} s  {levels}  {echo}"
        print(
            f"\r{line}{' CLIPPING' * stats.clipping}".ljust(78), end="", file=sys.stderr, flush=True
        )
