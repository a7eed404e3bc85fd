"""Plays and records through PortAudio, with the canceller between."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from echofold.audio.levels import Signal, ratio_db, rms
from echofold.audio.tracks import Track, spans
from echofold.echo.canceller import Canceller
from echofold.echo.stats import Stats
from echofold.echo.streams import in_step
from echofold.errors import EchofoldError
from echofold.extras import optional
from echofold.interrupts import as_stop_request

_BLOCK_S = 0.02
_BUFFER_S = 0.2  # nobody listens to the output as it comes, so safety is worth more than latency
_BLOCKS_PER_READING = 5


class Devices(NamedTuple):
    input: int
    output: int
    rate: int  # the input's own


class Reading(NamedTuple):
    time_s: float
    mic_db: float  # below full scale
    clean_db: float
    stats: Stats


@dataclass
class Result:
    samples: int = 0
    echo_found: bool = False
    dropouts: int = 0
    failure: str = ""  # why the device stopped early, if it did


def _sounddevice() -> Any:
    try:
        return optional("sounddevice", "live", "live audio")
    except OSError as error:
        raise EchofoldError(
            f"live audio needs PortAudio (on Debian, libportaudio2): {error}"
        ) from error


def describe_devices() -> str:
    return str(_sounddevice().query_devices()) or "There are no audio devices."


def choose_devices(input_name: str | None, output_name: str | None) -> Devices:
    """Each is a number, part of a name, or None for the system's default."""
    library, chosen = _sounddevice(), []
    for kind, name in (("input", input_name), ("output", output_name)):
        try:
            chosen.append(
                library.query_devices(int(name) if name and name.isdecimal() else name, kind)
            )
        except (ValueError, library.PortAudioError) as error:
            raise EchofoldError(
                f"cannot use {name or 'the default'} for {kind} (see --list-devices): {error}"
            ) from error
    return Devices(chosen[0]["index"], chosen[1]["index"], round(chosen[0]["default_samplerate"]))


def play_and_record(
    canceller: Canceller,
    playback: Track,
    samples: int,
    devices: Devices,
    sinks: Sequence[Callable[[Signal], None]],
    show: Callable[[Reading], None],
) -> Result:
    """Record `samples` into each sink. An interrupt or a lost device ends it early."""
    library, result, rate = _sounddevice(), Result(), canceller.rate
    step, mic_db = round(_BLOCK_S * rate), 0.0

    def blocks(stream: Any, stop: threading.Event) -> Iterator[tuple[Signal, Signal]]:
        nonlocal mic_db
        # Playback is written ahead of what is read, so that the output buffer never runs dry.
        ahead = min(stream.write_available, round(_BUFFER_S * rate))
        try:
            stream.write(playback.read(0, ahead))
            for start, end in spans(0, samples, step):
                mic, overflowed = stream.read(end - start)
                result.dropouts += bool(
                    stream.write(playback.read(start + ahead, end + ahead)) or overflowed
                )
                result.samples, mic_db = end, ratio_db(rms(mic) ** 2, 1)
                yield mic, playback.read(start, end)
                if stop.is_set():
                    return
        except library.PortAudioError as error:
            result.failure = str(error)

    try:
        stream = library.Stream(
            rate,
            device=devices[:2],
            channels=(canceller.mics, canceller.speakers),
            dtype="float32",
            latency=_BUFFER_S,
        )
    except library.PortAudioError as error:
        raise EchofoldError(
            f"cannot record {canceller.mics} and play {canceller.speakers} channels "
            f"at {rate} Hz: {error}"
        ) from error
    with as_stop_request() as stop, stream:
        for index, clean in enumerate(in_step(canceller, blocks(stream, stop))):
            for sink in sinks:
                sink(clean)
            if len(clean) and not index % _BLOCKS_PER_READING:
                stats = canceller.stats
                result.echo_found |= stats.locked
                show(Reading(result.samples / rate, mic_db, ratio_db(rms(clean) ** 2, 1), stats))
    return result
