"""Sets of impulse responses, in NumPy, SOFA and WAV files."""

import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from echofold.audio import files
from echofold.audio.blocks import whole_number
from echofold.audio.levels import Signal
from echofold.audio.outputs import whole
from echofold.errors import EchofoldError
from echofold.extras import optional

SUFFIXES = (".npz", ".sofa", ".wav")
MOST_BYTES = 4 << 30
_RATES_HZ = (1000, 384000)


@dataclass(frozen=True, eq=False)
class Responses:
    responses: Signal  # (count, mics, speakers, taps)
    rate: int
    starts: Signal  # (count,): the delay of tap 0, in whole samples
    times: Signal | None = None  # (count,) seconds, if they follow one set of paths over time

    def absolute(self, index: int = -1) -> Signal:
        """One of them, (mics, speakers, taps), with its delay as leading zeros."""
        if self.starts[index] < 0:
            raise EchofoldError(
                f"the echo comes {-self.starts[index] / self.rate:.3f} s ahead of its reference, "
                "which zeros cannot express; a .npz or .sofa file can"
            )
        return np.pad(self.responses[index], ((0, 0), (0, 0), (self.starts[index], 0)))


def check_writable(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise EchofoldError(f"cannot write {path}: its name must end in {', '.join(SUFFIXES)}")
    if path.suffix.lower() == ".sofa":
        optional("sofar", "sofa", f"writing {path}")


def write(path: Path, found: Responses) -> None:
    """A WAV file takes only the last responses, a channel a path, microphone by microphone."""
    check_writable(path)
    writers = {".npz": _write_numpy, ".sofa": _write_sofa, ".wav": _write_wav}
    with whole(path) as draft:
        writers[path.suffix.lower()](draft, found)


def read(path: Path, speakers: int | None = None) -> Responses:
    """`speakers` divides the channels of an audio file that `write` did not make (default 1)."""
    if not path.is_file():
        raise EchofoldError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    reader = {".npz": _read_numpy, ".sofa": _read_sofa}.get(path.suffix.lower())
    try:
        responses, rate, starts, times = reader(path) if reader else _read_audio(path, speakers)
        responses, count = np.asarray(responses, np.float32), len(responses)
        if responses.ndim != 4 or not responses.size or not np.isfinite(responses).all():
            raise ValueError("they are not finite numbers shaped (count, mics, speakers, taps)")
        starts = np.broadcast_to(starts, (count,)).astype(np.int64, casting="same_kind")
        if times is not None:
            times = np.asarray(times, np.float64).reshape(count)
            if not (np.isfinite(times).all() and (np.diff(times) > 0).all()):
                raise ValueError("its times do not rise")
        return Responses(
            responses, whole_number("its rate", float(rate), *_RATES_HZ), starts, times
        )
    except (OSError, EOFError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise EchofoldError(f"cannot read {path} as impulse responses: {error}") from error


def _write_numpy(path: Path, found: Responses) -> None:
    times: dict[str, Any] = {} if found.times is None else {"times": found.times}
    with path.open("wb") as file:
        np.savez(file, responses=found.responses, rate=found.rate, starts=found.starts, **times)


def _read_numpy(path: Path) -> tuple[Any, ...]:
    try:
        with path.open("rb") as raw, np.lib.npyio.NpzFile(raw, allow_pickle=False) as file:
            _check_size(sum(entry.file_size for entry in file.zip.infolist()) if file.zip else 0)
            return file["responses"], file["rate"], file.get("starts", 0), file.get("times")
    except (zipfile.BadZipFile, zlib.error, MemoryError) as error:
        raise ValueError(error) from error


def _write_sofa(path: Path, found: Responses) -> None:
    sofar, (_, mics, speakers, _) = optional("sofar", "sofa", "SOFA"), found.responses.shape
    sofa = sofar.Sofa("GeneralFIR-E")
    sofa.GLOBAL_ApplicationName, sofa.GLOBAL_Comment = "echofold", "The positions are unknown."
    sofa.Data_IR, sofa.Data_SamplingRate = found.responses.swapaxes(2, 3), found.rate
    sofa.Data_Delay = found.starts[:, None, None] + np.zeros((mics, speakers))
    sofa.ReceiverPosition, sofa.EmitterPosition = np.zeros((mics, 3)), np.zeros((speakers, 3))
    if found.times is not None:
        sofa.add_variable("Time", found.times, "double", "M")
    try:
        sofar.write_sofa(path, sofa, compression=0)
    except RuntimeError as error:  # NetCDF's word for a full disk
        raise EchofoldError(f"cannot write the SOFA file: {error}") from error


def _read_sofa(path: Path) -> tuple[Any, ...]:
    # Not through sofar, which drops axes of length one and changes the suffix to lower case.
    with optional("netCDF4", "sofa", f"reading {path}").Dataset(path.resolve()) as file:
        file.set_auto_mask(False)
        data = file.variables
        _check_size(8 * data["Data.IR"].size)
        responses, delays = np.asarray(data["Data.IR"][:], np.float32), data["Data.Delay"][:]
        if responses.ndim == 3:
            responses, delays = responses[..., None], delays[..., None]
        elif data["Data.IR"].dimensions[2] == "E":  # the conventions before 2020
            responses = responses.swapaxes(2, 3)
        rate, times = data["Data.SamplingRate"][0], data["Time"][:] if "Time" in data else None
    responses, delays = responses.swapaxes(2, 3), np.rint(delays).astype(np.int64)
    starts = delays.min((1, 2))
    later = np.broadcast_to(delays - starts[:, None, None], responses.shape[:3])
    if most := later.max():
        _check_size(8 * int(most) * later.size)
        responses = np.pad(responses, [(0, 0)] * 3 + [(0, most)])
        taps = np.arange(responses.shape[3]) - later[..., None]
        responses = np.take_along_axis(responses, taps, 3)
    return responses, rate, starts, times


def _write_wav(path: Path, found: Responses) -> None:
    last = found.absolute()
    mics, speakers, taps = last.shape
    try:
        with soundfile.SoundFile(path, "w", found.rate, mics * speakers, "FLOAT") as file:
            file.comment = f"mics={mics} speakers={speakers}"
            file.write(last.reshape(-1, taps).T)
    except soundfile.LibsndfileError as error:
        raise EchofoldError(f"cannot write the WAV file: {error.error_string}") from error


def _read_audio(path: Path, speakers: int | None) -> tuple[Any, ...]:
    track, _, comment = files.read(path)
    _check_size(4 * track.samples * track.channels)
    noted = re.fullmatch(r"mics=\d+ speakers=([1-9]\d*)", comment)
    speakers = int(noted[1]) if noted else speakers or 1
    if track.channels % speakers:
        raise ValueError(f"its {track.channels} channels are no paths of {speakers} loudspeakers")
    return (
        track.read(0, track.samples).T.reshape(1, -1, speakers, track.samples),
        track.rate,
        0,
        None,
    )


def _check_size(size_bytes: int) -> None:
    if size_bytes > MOST_BYTES:
        raise ValueError(f"they take {size_bytes / 2**30:.0f} GiB, over {MOST_BYTES >> 30} GiB")
