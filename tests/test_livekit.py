"""The adapter in a real LiveKit `AgentSession` and `AudioStream`, playing to a simulated room."""

import asyncio

import numpy as np
import pytest
from fake_room import (
    END_S,
    FIRST_REPLY,
    INTERRUPTS_S,
    REF_RATE,
    SECOND_REPLY,
    SECOND_REPLY_S,
    STEP_S,
    FakeRoom,
)
from livekit import rtc
from livekit.agents import Agent, AgentSession
from livekit.agents.voice import io

from echofold.integrations.livekit import EchoProcessor

RATE = 24000


class Loudspeaker(io.AudioOutput):
    """Takes frames as fast as they come, and loses 200 ms when paused, as a room's output does."""

    def __init__(self, room):
        super().__init__(
            label="test", capabilities=io.AudioOutputCapabilities(pause=True), sample_rate=REF_RATE
        )
        self.room, self.held, self.flushed = room, [], asyncio.Event()

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        self.room.queue.extend(np.frombuffer(frame.data, np.int16))

    def flush(self):
        super().flush()
        self.flushed.set()

    def clear_buffer(self):
        self.room.queue.clear()
        self.finish(interrupted=True)

    def pause(self):
        self.held = list(self.room.queue)[REF_RATE // 5 :]
        self.room.queue.clear()

    def resume(self):
        self.room.queue.extend(self.held)
        self.held = []

    def finish(self, interrupted=False):
        if self._pending_playback_count and not (self.room.queue or self.held):
            self.on_playback_finished(playback_position=0, interrupted=interrupted)


def as_frame(samples, rate):
    return rtc.AudioFrame(samples.tobytes(), rate, 1, len(samples))


async def spoken(reply):
    for part in np.array_split(reply, 50):
        yield as_frame(part, REF_RATE)


async def converse(pauses):
    room, echo = FakeRoom(RATE), EchoProcessor()
    source = rtc.AudioSource(RATE, 1, queue_size_ms=0)
    track = rtc.LocalAudioTrack.create_audio_track("microphone", source)
    stream = rtc.AudioStream.from_track(
        track=track, sample_rate=RATE, num_channels=1, noise_cancellation=echo
    )
    session, loudspeaker = (
        AgentSession(vad=None, turn_handling={"turn_detection": "manual"}),
        Loudspeaker(room),
    )
    session.output.audio = loudspeaker
    await session.start(Agent(instructions=""), record=False)
    session.output.audio = echo.tap(session.output.audio)

    replies, blocks, interrupted_s = [(0, FIRST_REPLY), (SECOND_REPLY_S, SECOND_REPLY)], [], None
    try:
        while room.time_s < END_S:
            if replies and room.time_s >= replies[0][0]:
                loudspeaker.flushed.clear()
                session.say("", audio=spoken(replies.pop(0)[1]))
                await loudspeaker.flushed.wait()
            if action := pauses.get(round(room.time_s / STEP_S)):
                getattr(session.output.audio, action)()
            for half in np.split(room.step(), 2):
                await source.capture_frame(as_frame(half, RATE))
                blocks.append(bytes((await anext(stream)).frame.data))
            loudspeaker.finish()
            if echo.canceller.speaking and interrupted_s is None:
                interrupted_s = room.time_s
                await session.interrupt()
        assert INTERRUPTS_S < interrupted_s < INTERRUPTS_S + 0.4
        room.check(blocks, echo.canceller)
    finally:
        loudspeaker.clear_buffer()
        await session.aclose()
        await stream.aclose()
        await source.aclose()


@pytest.mark.parametrize("pauses", [{}, {110: "pause", 160: "resume"}])
def test_a_conversation_with_an_interruption(pauses):
    asyncio.run(asyncio.wait_for(converse(pauses), 200))
