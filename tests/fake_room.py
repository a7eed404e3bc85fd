"""A simulated room for the voice-agent tests, whose clock is the microphone's."""

from collections import deque

import numpy as np
import soxr
from support import over_db, pcm, speech, white

from echofold.scenes.rooms import Room, hear

REF_RATE = 24000
STEP_S = 0.02
FIRST_REPLY, SECOND_REPLY = (
    pcm(speech(s, rate=REF_RATE, start_s=at)) for s, at in ((12, 0), (3, 13))
)
INTERRUPTS_S, SECOND_REPLY_S, END_S = 5, 8, 12


class FakeRoom:
    """What is put in `queue` plays at real speed. A person talks for 2 s from `INTERRUPTS_S`."""

    def __init__(self, rate):
        self.rate, self.queue, self.heard = rate, deque(), []
        self._step = round(STEP_S * rate)
        self._response = Room(0.2).response(REF_RATE) / 3
        self._played = np.zeros(REF_RATE)
        self.talker = np.zeros((END_S * rate, 1))
        self.talker[INTERRUPTS_S * rate : (INTERRUPTS_S + 2) * rate] = (
            speech(2, "john", rate, 0.25) / 3
        )
        self._local = self.talker + white(END_S, rate=rate, level_db=-70)

    @property
    def time_s(self):
        return len(self.heard) * STEP_S

    def step(self):
        """The next 20 ms of the microphone, as int16."""
        playing = [
            self.queue.popleft() / 32768 if self.queue else 0
            for _ in range(round(STEP_S * REF_RATE))
        ]
        self._played = np.append(self._played[len(playing) :], playing)
        echo = soxr.resample(hear(self._played, self._response), REF_RATE, self.rate)
        at = len(self.heard) * self._step
        self.heard.append(
            pcm(echo[-7 * self._step : -6 * self._step] + self._local[at : at + self._step])
        )
        return self.heard[-1]

    def check(self, blocks, canceller):
        out = np.frombuffer(b"".join(blocks), np.int16)[canceller.latency :, None] / 32768
        mic, talker = np.concatenate(self.heard)[: len(out)] / 32768, self.talker[: len(out)]
        assert over_db(mic, out, 2, INTERRUPTS_S, self.rate) > 30
        assert over_db(talker, out - talker, INTERRUPTS_S, SECOND_REPLY_S, self.rate) > 15
        assert over_db(mic, out, SECOND_REPLY_S + 1, rate=self.rate) > 30
        assert canceller.stats.queued_s == 0
