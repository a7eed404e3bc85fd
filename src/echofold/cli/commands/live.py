"""`echofold live`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from echofold import defaults
from echofold.audio.outputs import check_outputs
from echofold.cli import shared, speech_options
from echofold.cli.console import printable, say
from echofold.errors import EchofoldError

if TYPE_CHECKING:
    from echofold.integrations.soundcard import Reading

_METER_WIDTH, _METER_RANGE_DB = 12, 72
_LONGEST_S = 86_400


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
    mics: Annotated[
        int | None, typer.Option(help="Input channels to record. Default: 1, or the array's.")
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(
            min=0.1,
            max=_LONGEST_S,
            help="How long to record. Default: to a second after the playback.",
        ),
    ] = None,
    linear: shared.Linear = False,
    strength: shared.Strength = defaults.STRENGTH,
    tail_s: speech_options.Tail = None,
    weights: shared.Weights = None,
    prior: shared.PriorFile = None,
    save_prior: shared.SavePrior = None,
    transcribe: Annotated[
        bool, typer.Option("--transcribe", help="Show captions. PLAYBACK and -o are then optional.")
    ] = False,
    transcript: Annotated[Path | None, typer.Option(help="Also save the captions here.")] = None,
    array: speech_options.AnyArray = None,
    engine: speech_options.Engine = "pretrained",
    model: speech_options.Model = None,
    language: speech_options.Language = None,
    separator: speech_options.Separator = None,
    playback_too: speech_options.Playback = False,
) -> None:
    """Play a file, and record the microphone without its echo. Ctrl-C ends the recording."""
    from echofold.integrations import soundcard

    if list_devices:
        print(*map(printable, soundcard.describe_devices().splitlines()), sep="\n")
        return
    if not transcribe and (transcript or array or model or language or separator or playback_too):
        raise EchofoldError("the options for captions need --transcribe")
    if not transcribe and (playback is None or output is None):
        raise EchofoldError("give a file to play, and --output for the recording")
    sources = [playback, weights, prior, separator, Path(array or "")]
    check_outputs([output, transcript, save_prior], sources)

    import numpy as np

    from echofold.audio import files
    from echofold.audio.tracks import Track
    from echofold.cli.captions import showing_captions
    from echofold.echo.canceller import Canceller
    from echofold.speech.chain import Chain

    chain = Chain(array, engine, model, language, separator, playback_too)
    mics = chain.mics if mics is None else mics
    if transcribe:
        chain.check("--mics", np.empty((max(mics, 0),) * 2))
    if output:
        files.check_writable(output)
    devices = soundcard.choose_devices(input_device, output_device)
    rate = rate or devices.rate
    track = files.read(playback).track if playback else Track.of_array(np.zeros((0, 1), "f"), rate)
    options: dict[str, Any] = {"tail_s": tail_s, "strength": strength, "weights": weights}
    options |= {"suppress": False if linear else None, "prior": prior}
    canceller = Canceller(rate, mics, track.channels, **chain.cancelling(options))
    track = track.resampled(rate)
    samples = round(rate * (seconds or (track.samples / rate + 1 if playback else _LONGEST_S)))
    with ExitStack() as stack:
        sinks = [stack.enter_context(files.writer(output, rate, mics, samples))] if output else []
        if transcribe:
            sinks.append(stack.enter_context(showing_captions(chain, track, transcript)))
        meter = (lambda reading: None) if transcribe else _show_meter
        result = soundcard.play_and_record(canceller, track, samples, devices, sinks, meter)
    if sys.stderr.isatty() and not transcribe:
        print(file=sys.stderr)
    for path in filter(None, (output, transcript)):
        say(f"Wrote {path} ({result.samples / rate:.1f} s).")
    if playback and not result.echo_found:
        say(shared.NO_ECHO)
    if result.dropouts:
        say(f"Times that the audio device dropped samples: {result.dropouts}.")
    if result.failure:
        raise EchofoldError(f"the recording ended early: {result.failure}")
    if save_prior:
        canceller.prior().save(save_prior)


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
