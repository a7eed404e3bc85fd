"""Raw PCM: samples with no header, as on a pipe."""

from typing import NamedTuple, Self

import numpy as np

from echofold.audio.levels import Signal
from echofold.errors import EchofoldError

_TYPES = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4"}
_MOST_CHANNELS = 256


class Layout(NamedTuple):
    dtype: str
    rate: int
    channels: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """From `s16le:16000:2`. ALSA's spelling, `S16_LE` or `FLOAT_LE`, is the same format."""
        name, *sizes = (part.strip() for part in text.split(":"))
        name = name.lower().replace("_", "").replace("float", "f32")
        if name in _TYPES and len(sizes) == 2 and all(size.isdecimal() for size in sizes):
            rate, channels = map(int, sizes)
            if 1 <= channels <= _MOST_CHANNELS:
                return cls(_TYPES[name], rate, channels)
        raise EchofoldError(
            f"a raw layout is FORMAT:RATE:CHANNELS, such as s16le:16000:2, with FORMAT one of "
            f"{', '.join(_TYPES)} and 1 to {_MOST_CHANNELS} channels, not {text!r}"
        )

    @property
    def frame_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize * self.channels

    def decode(self, data: bytes) -> Signal:
        """(samples, channels). A last, unfinished sample is left out."""
        count = len(data) // self.frame_bytes * self.channels
        return np.frombuffer(data, self.dtype, count).reshape(-1, self.channels)
