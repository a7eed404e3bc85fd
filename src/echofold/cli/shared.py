"""Options and messages that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from echofold.errors import EchofoldError
from echofold.filters.methods import METHODS

NO_ECHO = "No echo of the reference was found in the microphone, so nothing was removed."

Mic = Annotated[Path, typer.Argument(metavar="MIC", help="What the microphones heard.")]
Ref = Annotated[Path | None, typer.Argument(metavar="REF", help="What the loudspeakers played.")]
RefChannels = Annotated[
    str | None,
    typer.Option(
        metavar="LIST",
        help="The loopback's channels, such as 5,6: in REF, or in MIC if there is no REF.",
    ),
]
MicChannels = Annotated[
    str | None,
    typer.Option(
        metavar="LIST", help="The microphones' channels, such as 1-4. Default: all the others."
    ),
]
Method = Annotated[str, typer.Option(help=f"The adaptive filter: {', '.join(METHODS)}.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=NUMBER", help="A setting of the method. May be repeated."),
]
PriorFile = Annotated[Path | None, typer.Option(help="A file from `echofold learn`.")]
SavePrior = Annotated[
    Path | None, typer.Option(help="Write the echo paths that were found, for --prior.")
]
Delay = Annotated[
    float | None,
    typer.Option(
        "--delay", metavar="SECONDS", help="The bulk delay, if known. Not for the kalman method."
    ),
]
Plot = Annotated[Path | None, typer.Option(help="Draw the result to a .png, .svg or .pdf file.")]
Report = Annotated[
    Path | None, typer.Option("--report", help="Write an .html page with players and plots.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Linear = Annotated[bool, typer.Option("--linear", help="Only the linear filter: no suppressor.")]
Strength = Annotated[
    float,
    typer.Option(help="Of the suppressor: under 1 keeps more talker, over 1 removes more echo."),
]
Tail = Annotated[
    float, typer.Option("--tail", metavar="SECONDS", help="How long an echo the filter models.")
]
Weights = Annotated[
    Path | None, typer.Option(help="Suppressor weights from `echofold train suppressor`.")
]
Jobs = Annotated[
    int | None, typer.Option(min=1, max=1024, help="Processes to run. Default: one for each core.")
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on the Dask cluster whose scheduler is there."),
]


def parse_settings(given: list[str] | None) -> dict[str, float]:
    settings = {}
    for text in given or []:
        name, _, value = text.partition("=")
        try:
            settings[name.strip().replace("-", "_")] = float(value)
        except ValueError:
            raise EchofoldError(
                f"--set takes NAME=NUMBER, such as step=0.5, not {text!r}"
            ) from None
    return settings


def channels(option: str, text: str, available: int) -> list[int]:
    """`1,3-5`, counted from 1, as indices."""
    chosen: list[int] = []
    for part in text.split(","):
        first, dash, last = (word.strip() for word in part.partition("-"))
        last = last if dash else first
        if not (
            first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last) <= available
        ):
            raise EchofoldError(
                f"{option} takes channels from 1 to {available}, such as 1,2 or 1-2, not {text!r}"
            )
        chosen += range(int(first) - 1, int(last))
    if len(set(chosen)) < len(chosen):
        raise EchofoldError(f"{option} names a channel twice: {text}")
    return chosen


def split_channels(
    mic: str | None, ref: str | None, mic_count: int, ref_count: int | None
) -> tuple[list[int], list[int]]:
    """The microphones' channels and the reference's. With no `ref_count`, one input holds both."""
    if ref_count is not None:
        return (
            channels("--mic-channels", mic or f"1-{mic_count}", mic_count),
            channels("--ref-channels", ref or f"1-{ref_count}", ref_count),
        )
    played = channels("--ref-channels", ref or "", mic_count)
    heard = (
        channels("--mic-channels", mic, mic_count)
        if mic
        else [c for c in range(mic_count) if c not in played]
    )
    if not heard:
        raise EchofoldError("--ref-channels names every channel, which leaves no microphone")
    if set(heard) & set(played):
        raise EchofoldError("--mic-channels and --ref-channels name the same channel")
    return heard, played
