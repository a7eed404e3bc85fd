"""Options that the commands for directional transcription share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from echofold import defaults
from echofold.errors import EchofoldError

if TYPE_CHECKING:
    from echofold.audio.geometry import Geometry
    from echofold.speech.beams import Beams

_ARRAYS = "glasses5, aria or a geometry file."

Array = Annotated[str, typer.Option(metavar="NAME|FILE", help=_ARRAYS)]
AnyArray = Annotated[
    str | None, typer.Option(metavar="NAME|FILE", help=f"{_ARRAYS} Default: one microphone.")
]
Engine = Annotated[str, typer.Option(help="pretrained, or transducer with your own --model.")]
Model = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FOLDER", help="A Whisper or CTC model. Default: openai/whisper-base.en."
    ),
]
Language = Annotated[
    str | None, typer.Option(help="Such as de, for a multilingual model. Default: detected.")
]
Separator = Annotated[Path | None, typer.Option(help="Weights from `echofold train separator`.")]
Playback = Annotated[
    bool,
    typer.Option("--playback", help="With one microphone, transcribe the playback too, as other."),
]
Tail = Annotated[
    float | None,
    typer.Option(
        "--tail",
        metavar="SECONDS",
        help=f"Of the echo. Default: {defaults.TAIL_S}, or {defaults.ARRAY_TAIL_S} with an array.",
    ),
]
Speech = Annotated[
    list[Path],
    typer.Argument(metavar="SPEECH...", help="LibriSpeech-style folders or Lhotse manifests."),
]
Noise = Annotated[
    list[Path] | None, typer.Option(help="A folder of noise, beside synthetic noise and babble.")
]
Paths = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Measured loudspeaker responses, from `echofold identify`."),
]
Responses = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        help="Design beams from measured responses: 0.wav, 90.wav... by degrees, and mouth.wav.",
    ),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32)]


def span(option: str, text: str) -> tuple[float, float]:
    """`-5:30`, or one number for both ends."""
    low, _, high = text.partition(":")
    try:
        return float(low), float(high or low)
    except ValueError:
        raise EchofoldError(f"{option} takes a number or LOW:HIGH, not {text!r}") from None


def measured_beams(folder: Path, geometry: "Geometry") -> "Beams":
    from echofold.scenes.conversation_files import read_paths
    from echofold.scenes.speech import audio_files
    from echofold.speech.beams import RATE, design_measured

    paths = audio_files([folder])
    responses = {path.stem.lower(): read_paths(path, geometry)[:, 0].T for path in paths}
    if len(responses) < len(paths):
        raise EchofoldError(f"{folder} holds two responses of one name")
    return design_measured(geometry, responses, RATE)
