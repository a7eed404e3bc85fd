"""Audio files in and out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import soundfile

from echofold.audio.blocks import check_finite
from echofold.audio.levels import Signal
from echofold.audio.outputs import whole
from echofold.audio.tracks import BLOCK_SAMPLES, Track, spans
from echofold.errors import EchofoldError
from echofold.extras import optional

_PYAV_SUFFIXES = (".m4a", ".aac", ".mp4", ".mov", ".mkv", ".webm")
READABLE_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", *_PYAV_SUFFIXES)
_WRITABLE = {
    ".wav": ("WAV", None),
    ".flac": ("FLAC", None),
    ".ogg": ("OGG", "VORBIS"),
    ".opus": ("OGG", "OPUS"),
    ".mp3": ("MP3", "MPEG_LAYER_III"),
}
_DEEP = ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")
_WAV_LIMIT_BYTES = 2**32 - 2**16


class AudioFile(NamedTuple):
    track: Track
    subtype: str  # libsndfile's name for the sample format
    comment: str = ""


def read(path: Path) -> AudioFile:
    """Decode a whole file, once."""
    if not path.is_file():
        raise EchofoldError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if not path.stat().st_size:
        raise EchofoldError(f"{path} is empty")
    audio = (_read_pyav if path.suffix.lower() in _PYAV_SUFFIXES else _read_libsndfile)(path)
    if not audio.track.samples:
        raise EchofoldError(f"{path} holds no samples")
    return audio


def _read_libsndfile(path: Path) -> AudioFile:
    def blocks(file: soundfile.SoundFile) -> Iterator[Signal]:
        done = 0
        while len(block := file.read(BLOCK_SAMPLES, "float32", always_2d=True)):
            check_finite(str(path), block, done)
            done += len(block)
            yield block

    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
            track = Track.of_blocks(blocks(file), file.channels, file.samplerate)
            return AudioFile(track, file.subtype, file.comment)
    except soundfile.LibsndfileError as error:
        raise EchofoldError(f"cannot read {path} as audio: {error.error_string}") from error


def _read_pyav(path: Path) -> AudioFile:
    av = optional("av", "m4a", f"reading {path}")
    try:
        # A file object, so that FFmpeg never takes a name for a URL.
        with path.open("rb") as raw, av.open(raw, "r", options={"protocol_whitelist": ""}) as file:
            if not file.streams.audio:
                raise EchofoldError(f"{path} has no audio stream")
            stream, packed = file.streams.audio[0], av.AudioResampler("flt")
            blocks = (f.to_ndarray() for raw in file.decode(stream) for f in packed.resample(raw))
            codec = stream.codec_context
            return AudioFile(Track.of_blocks(blocks, codec.channels, codec.sample_rate), "PCM_16")
    except av.FFmpegError as error:
        raise EchofoldError(f"cannot read {path} as audio: {error.strerror}") from error


def check_writable(path: Path) -> None:
    if path.suffix.lower() not in _WRITABLE:
        raise EchofoldError(f"cannot write {path}: its name must end in {', '.join(_WRITABLE)}")


@contextmanager
def writer(
    path: Path, rate: int, channels: int, samples: int, subtype: str = "PCM_16"
) -> Iterator[Callable[[Signal], None]]:
    """Write about `samples` samples in blocks, as deep as `subtype` if the format allows."""
    check_writable(path)
    container, codec = _WRITABLE[path.suffix.lower()]
    if not codec:
        codec = subtype if subtype in _DEEP else "PCM_16"
        codec = codec if soundfile.check_format(container, codec) else "PCM_24"
    sample_bytes = {"PCM_16": 2, "PCM_24": 3, "DOUBLE": 8}.get(codec, 4)
    if container == "WAV" and samples * channels * sample_bytes > _WAV_LIMIT_BYTES:
        container = "RF64"

    def write(block: Signal) -> None:
        for start, stop in spans(0, len(block)):  # the Vorbis encoder overflows on long blocks
            file.write(block[start:stop])

    try:
        with whole(path) as draft, draft.open("r+b") as raw:
            options = {"format": container, "closefd": False}
            with soundfile.SoundFile(raw.fileno(), "w", rate, channels, codec, **options) as file:
                yield write
    except soundfile.LibsndfileError as error:
        raise EchofoldError(
            f"cannot write {path} ({channels} channels at {rate} Hz): {error.error_string}"
        ) from error


def write(path: Path, audio: Signal, rate: int) -> None:
    with writer(path, rate, 1 if audio.ndim == 1 else audio.shape[1], len(audio)) as add:
        add(audio)
