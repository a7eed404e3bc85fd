"""The sizes of a transducer, and its clock."""

from dataclasses import dataclass

from echofold.errors import EchofoldError

RATE = 16000
WINDOW, HOP = 400, 160  # samples: 25 ms every 10 ms
MELS = 80
STACK = 6  # feature frames in an encoder frame
HISTORY = 2  # feature frames that the convolutions look back
FRAME_S = STACK * HOP / RATE
FIRST_END_S = ((STACK + HISTORY - 1) * HOP + WINDOW) / RATE  # where the first encoder frame ends

_MOST = {"layers": 100, "segment": 100, "left": 1000, "right": 100, "memory": 100}
_MOST_WIDTH = 100_000


@dataclass(frozen=True)
class Sizes:
    """The defaults are the paper's. It gives no context, so those four are ours."""

    beams: int = 5
    channels: int = 5  # of each convolution block
    width: int = 320
    layers: int = 20
    heads: int = 4
    feed_forward: int = 2048
    predictor: int = 256
    joiner: int = 768
    units: int = 9001  # outputs, with the blank and the speaker tokens
    segment: int = 4  # encoder frames that are computed together
    left: int = 32  # frames before a segment that it attends to
    right: int = 1  # frames after it
    memory: int = 4  # summaries of earlier segments

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least, most = int(name not in ("left", "right", "memory")), _MOST.get(name, _MOST_WIDTH)
            if type(value) is not int or not least <= value <= most:
                raise EchofoldError(f"{name} must be from {least} to {most}, not {value!r:.20}")
        if self.width % self.heads:
            raise EchofoldError(f"a width of {self.width} cannot be split into {self.heads} heads")

    def feature_frames(self, segments: int) -> int:
        """Those that so many segments need, with their look-ahead."""
        return (segments * self.segment + self.right) * STACK + HISTORY
