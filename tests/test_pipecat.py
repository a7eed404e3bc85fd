"""The adapter in a real Pipecat pipeline, on a transport whose devices are a simulated room."""

import asyncio

import numpy as np
from fake_room import (
    END_S,
    FIRST_REPLY,
    INTERRUPTS_S,
    REF_RATE,
    SECOND_REPLY,
    SECOND_REPLY_S,
    FakeRoom,
)
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner
from support import RATE

from echofold.integrations.pipecat import EchoFilter


class Microphone(BaseInputTransport):
    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)


class Loudspeaker(BaseOutputTransport):
    def __init__(self, params, room):
        super().__init__(params)
        self.room, self.ready = room, asyncio.Event()

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)
        self.ready.set()

    async def write_audio_frame(self, frame):
        while len(self.room.queue) > 0.04 * REF_RATE:  # blocks, as a sound card does
            await asyncio.sleep(0)
        self.room.queue.extend(np.frombuffer(frame.audio, np.int16))
        return True


class Listener(FrameProcessor):
    def __init__(self):
        super().__init__()
        self.blocks = asyncio.Queue()

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.InputAudioRawFrame):
            self.blocks.put_nowait(frame.audio)
        else:
            await self.push_frame(frame, direction)


async def converse():
    room, echo, listener = FakeRoom(RATE), EchoFilter(), Listener()
    params = TransportParams(
        audio_in_enabled=True,
        audio_out_enabled=True,
        audio_in_filter=echo,
        audio_out_end_silence_secs=0,
    )
    microphone, loudspeaker = Microphone(params), Loudspeaker(params, room)
    worker = PipelineWorker(
        Pipeline([microphone, listener, loudspeaker, echo.tap()]), enable_rtvi=False
    )
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await loudspeaker.ready.wait()

    replies, blocks, interrupted_s = [(0, FIRST_REPLY), (SECOND_REPLY_S, SECOND_REPLY)], [], None
    try:
        while room.time_s < END_S:
            if replies and room.time_s >= replies[0][0]:
                await worker.queue_frame(
                    frames.TTSAudioRawFrame(replies.pop(0)[1].tobytes(), REF_RATE, 1)
                )
            await asyncio.sleep(0.002)
            await microphone.push_audio_frame(
                frames.InputAudioRawFrame(room.step().tobytes(), RATE, 1)
            )
            blocks.append(await listener.blocks.get())
            if echo.canceller.speaking and interrupted_s is None:
                interrupted_s = room.time_s
                await worker.queue_frame(frames.InterruptionFrame())
        assert INTERRUPTS_S < interrupted_s < INTERRUPTS_S + 0.4
        room.check(blocks, echo.canceller)
    finally:
        await worker.cancel()
        await running


def test_a_conversation_with_an_interruption():
    asyncio.run(asyncio.wait_for(converse(), 200))
