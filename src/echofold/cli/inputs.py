"""The microphones and the reference, from one file or from two."""

from pathlib import Path
from typing import TYPE_CHECKING

from echofold.audio.outputs import same_file
from echofold.cli.shared import split_channels
from echofold.errors import EchofoldError

if TYPE_CHECKING:
    from echofold.audio.tracks import Track


def check_pair(mic: Path, ref: Path | None, ref_channels: str | None) -> None:
    if ref is None and ref_channels is None:
        raise EchofoldError(
            "give a REF file, or name the loopback's channels in MIC with --ref-channels"
        )
    if ref is not None and same_file(mic, ref):
        raise EchofoldError(
            f"{mic} is given as both inputs; for a loopback inside it, use --ref-channels alone"
        )


def read_pair(
    mic_path: Path, ref_path: Path | None, chosen: tuple[str | None, str | None]
) -> "tuple[Track, Track, str]":
    """The `chosen` channels of each, and the microphone's sample format."""
    from echofold.audio import files

    mic = files.read(mic_path)
    ref = files.read(ref_path).track if ref_path else mic.track
    heard, played = split_channels(*chosen, mic.track.channels, ref.channels if ref_path else None)
    return mic.track.select(heard), ref.select(played), mic.subtype
