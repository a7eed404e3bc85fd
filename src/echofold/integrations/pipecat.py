"""echofold in a Pipecat pipeline.

echo = EchoFilter()
transport = SomeTransport(params=TransportParams(audio_in_filter=echo, ...))
pipeline = Pipeline([transport.input(), ..., transport.output(), echo.tap()])
"""

from typing import Any

from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
from pipecat.frames import frames
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from echofold.echo.canceller import Canceller
from echofold.integrations.agent import AgentLink

_IN_FLIGHT_S = 0.12  # what a transport has already written still plays after an interruption


class EchoFilter(BaseAudioFilter):
    """The microphone's side. `options` are those of `Canceller`.

    Args:
        mics: the transport's `audio_in_channels`, which Pipecat does not tell a filter.
        cushion_s: how late a frame of playback may come. It must be less than the echo's delay.
    """

    def __init__(self, mics: int = 1, cushion_s: float = 0.02, **options: Any) -> None:
        self._rate, self._mics, self._cushion_s, self._enabled = 16000, mics, cushion_s, True
        self._link = AgentLink(self._rate, 24000, mics, options)

    @property
    def canceller(self) -> Canceller:
        """For its `stats` and `speaking`."""
        return self._link.canceller

    def tap(self) -> FrameProcessor:
        """The playback's side, which goes straight after `transport.output()`."""
        return _PlaybackTap(self._link, self._cushion_s)

    async def start(self, sample_rate: int) -> None:
        self._rate = sample_rate
        self._link.capture(b"", sample_rate, self._mics)

    async def stop(self) -> None:
        self.canceller.reset()

    async def process_frame(self, frame: frames.FilterControlFrame) -> None:
        if isinstance(frame, frames.FilterEnableFrame):
            self._enabled = frame.enable

    async def filter(self, audio: bytes) -> bytes:
        clean = self._link.capture(audio, self._rate, self._mics)  # also when off, to stay in step
        return clean if self._enabled else audio


class _PlaybackTap(FrameProcessor):
    def __init__(self, link: AgentLink, cushion_s: float) -> None:
        super().__init__(enable_direct_mode=True)  # a queue of its own would add jitter
        self._link, self._cushion_s = link, cushion_s

    async def process_frame(self, frame: frames.Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.OutputAudioRawFrame):
            self._link.play(frame.audio, frame.sample_rate, frame.num_channels, self._cushion_s)
        elif isinstance(frame, frames.BotStoppedSpeakingFrame):
            self._link.finish()
        elif (
            isinstance(frame, frames.InterruptionFrame)
            and self._link.canceller.stats.queued_s > _IN_FLIGHT_S
        ):
            self._link.canceller.interrupt()
        await self.push_frame(frame, direction)
