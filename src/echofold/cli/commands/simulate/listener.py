"""`echofold simulate listener`."""

from pathlib import Path
from typing import Annotated

import typer

from echofold.audio.outputs import check_outputs
from echofold.cli import listener_options as options
from echofold.cli.console import say

_TRUTH_EVERY_S = 0.1
_HEADROOM = 0.9


def listener(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to fill.")],
    speech: Annotated[
        Path | None,
        typer.Option(help="The far talker: a file, or a folder's first. Default: a shipped voice."),
    ] = None,
    seconds: Annotated[float, typer.Option(min=0.2, max=600)] = 10,
    yaw: Annotated[
        str, typer.Option(metavar="FROM,TO", help="The head turns evenly: degrees to the left.")
    ] = "-90,90",
    far_talker: Annotated[
        str, typer.Option(metavar="LIST", help="Degrees left of the far microphones, in turn.")
    ] = "20",
    enr: Annotated[float, typer.Option(metavar="DB", help="The echo over the noise.")] = 20,
    place: options.Place = "0,0,0",
    head: options.Head = None,
    room: options.Room = options.ROOM,
    rt60: options.Rt60 = options.RT60_S,
    speakers: options.Speakers = 2,
    spacing: options.Spacing = options.SPACING_M,
    order: options.Order = options.ORDER,
    rate: options.Rate = 16000,
    seed: options.Seed = 0,
) -> None:
    """Simulate a far talker's echo at a turning head: mic.wav, ref.wav, echo.wav and truth.npz."""
    import numpy as np

    from echofold.audio import files, responses
    from echofold.audio.blocks import number
    from echofold.scenes import listeners
    from echofold.scenes.listener_sets import dry_speech, talkers_in

    first, last = options.numbers("--yaw", yaw, 2)
    places = [listeners.FarPlace(deg) for deg in options.numbers("--far-talker", far_talker)]
    talker, samples = talkers_in(speech)[0], round(number("--seconds", seconds, 0, 600) * rate)
    taps = round(listeners.TEST_S / options.RT60_S * number("--rt60", rt60, 0.01, 10) * rate)
    listening = options.listening(head, room, rt60, speakers, spacing, order, rate, taps)
    parts = listening.parts(np.array(options.numbers("--place", place, 3)))
    paths = [output / name for name in ("mic.wav", "ref.wav", "echo.wav", "truth.npz")]
    output.mkdir(parents=True, exist_ok=True)
    check_outputs(paths, [head, *talker])

    ref = listeners.far_end(dry_speech(talker, samples, rate), rate, places, speakers)
    scene = listeners.listen(ref, parts, rate, (first, last), number("--enr", enr, -60, 200), seed)
    sounds = scene.mic, scene.ref, scene.echo
    scale = min(_HEADROOM / max(np.abs(sound).max() for sound in sounds), 1)
    for path, sound in zip(paths, sounds, strict=False):
        with files.writer(path, rate, sound.shape[1], samples, "FLOAT") as write:
            write(sound * scale)
    ends = np.arange(0, samples + 1, round(_TRUTH_EVERY_S * rate))[1:]
    truth = responses.Responses(scene.responses(ends - 1), rate, 0 * ends, ends / rate)
    responses.write(paths[3], truth)
    say(f"Wrote {', '.join(path.name for path in paths)} to {output}.")
