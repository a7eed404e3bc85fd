"""echofold in a LiveKit agent.

echo = EchoProcessor()
audio_input = room_io.AudioInputOptions(noise_cancellation=echo)
await session.start(agent, room=room, room_options=room_io.RoomOptions(audio_input=audio_input))
session.output.audio = echo.tap(session.output.audio)
"""

from typing import Any

from livekit import rtc
from livekit.agents.voice import io

from echofold.echo.canceller import Canceller
from echofold.integrations.agent import AgentLink

_RATE = 24000  # a room's default, in and out
_SOURCE_QUEUE_S = 0.2  # the room's output throws this much away when it pauses


class EchoProcessor(rtc.FrameProcessor[rtc.AudioFrame]):
    """The microphone's side. `options` are those of `Canceller`."""

    def __init__(self, **options: Any) -> None:
        self._link, self._enabled = AgentLink(_RATE, _RATE, 1, options), True

    @property
    def canceller(self) -> Canceller:
        """For its `stats` and `speaking`."""
        return self._link.canceller

    def tap(self, output: io.AudioOutput) -> io.AudioOutput:
        """The playback's side, which takes the place of `output`."""
        return _PlaybackTap(self._link, output)

    @property
    def enabled(self) -> bool:
        return self._enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._enabled = value

    def _process(self, frame: rtc.AudioFrame) -> rtc.AudioFrame:
        clean = self._link.capture(frame.data, frame.sample_rate, frame.num_channels)
        return rtc.AudioFrame(
            clean, frame.sample_rate, frame.num_channels, frame.samples_per_channel
        )

    def _close(self) -> None:
        self.canceller.reset()


class _PlaybackTap(io.AudioOutput):
    def __init__(self, link: AgentLink, output: io.AudioOutput) -> None:
        capabilities = io.AudioOutputCapabilities(pause=True)
        super().__init__(
            label="echofold",
            capabilities=capabilities,
            next_in_chain=output,
            sample_rate=output.sample_rate,
        )
        self._link, self._output, self._cut_short = link, self.next_in_chain or output, False
        self.on("playback_finished", self._finished)

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        await super().capture_frame(frame)
        self._link.play(frame.data, frame.sample_rate, frame.num_channels)
        await self._output.capture_frame(frame)

    def flush(self) -> None:
        super().flush()
        self._output.flush()

    def clear_buffer(self) -> None:
        self._link.canceller.interrupt()
        self._output.clear_buffer()

    def pause(self) -> None:
        super().pause()
        self._link.canceller.pause()
        self._cut_short = self._link.canceller.stats.queued_s > 0

    def resume(self) -> None:
        super().resume()
        self._link.canceller.resume(_SOURCE_QUEUE_S * self._cut_short)
        self._cut_short = False

    def _finished(self, _: io.PlaybackFinishedEvent) -> None:
        if not self._pending_playback_count:
            self._link.finish()
