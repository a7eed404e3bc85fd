"""The streaming canceller."""

import numpy as np

from echofold import defaults
from echofold.audio.blocks import as_block, check_finite, like, number, wrong_channels
from echofold.audio.levels import Signal
from echofold.echo import engine
from echofold.echo.options import File, Options
from echofold.echo.playback import CAPACITY_S, Playback
from echofold.echo.stats import Stats, stats_of
from echofold.errors import EchofoldError


class Canceller:
    """Removes the loudspeakers' echo from the microphones, block by block.

    Audio is (samples, channels), or (samples,) for one channel: floats, int16 or int32. The output
    has the microphone's shape and type, `latency` samples late, however the input is cut.

    One thread may call `play`, `interrupt`, `pause` and `resume` while another calls `capture`.
    `process`, `flush` and `reset` belong to the capturing thread. A call that raises
    `EchofoldError` changes nothing.

    Args:
        rate: of the microphones, 8 to 96 kHz.
        mics: 1 to 16.
        speakers: 1 to 8.
        ref_rate: of the playback, where it differs from `rate`.
        method: the adaptive filter.
        suppress: also remove the echo that the filter leaves. False gives the linear output.
        prior: learned knowledge of the echo paths, for a method that takes one.
        tail_s: how long an echo the filter models.
        strength: of the suppressor. Under 1 keeps more of the talker, over 1 removes more echo.
        weights: a file from `echofold train suppressor`, in place of the shipped one.
    """

    def __init__(
        self,
        rate: int,
        mics: int = 1,
        speakers: int = 1,
        ref_rate: int | None = None,
        method: str = defaults.METHOD,
        suppress: bool = True,
        prior: object = None,
        *,
        tail_s: float = defaults.TAIL_S,
        strength: float = defaults.STRENGTH,
        weights: File | None = None,
    ) -> None:
        ref_rate = rate if ref_rate is None else ref_rate
        options = Options(
            rate, mics, speakers, ref_rate, method, suppress, prior, tail_s, strength, weights
        )
        self._options = options
        self.rate, self.ref_rate = options.rate, options.ref_rate
        self.mics, self.speakers = options.mics, options.speakers
        self.reset()
        self.latency = engine.latency(self._engine)

    def reset(self) -> None:
        """Forget the echo path and the queued playback, as after a change of device."""
        self._engine = self._options.new_engine()
        self._last_mic = np.empty((0, self.mics), np.float32)
        self._run = engine.bind(self._engine)
        self._playback = Playback(self.rate, self.ref_rate, self.speakers)

    def process(self, mic: Signal, ref: Signal) -> Signal:
        """`play(ref)` and then `capture(mic)`."""
        heard, played, playback = self._heard(mic), self._played(ref), self._playback
        if len(heard) != len(played) or playback.queued or playback.resampler or playback.paused:
            check_finite("mic", heard)
            check_finite("ref", played)
            playback.put(played, about_to_take=len(heard))
            return self._cancel(mic, heard, playback.take(len(heard)))
        out = self._cancel(mic, heard, played)
        playback.starved = False
        return out

    def play(self, ref: Signal) -> None:
        """Queue playback at `ref_rate`, at any pace. It starts when the queue reaches it."""
        played = self._played(ref)
        check_finite("ref", played)
        self._playback.put(played)

    def interrupt(self) -> None:
        """Drop the playback that has not yet been played."""
        self._playback.clear()

    def pause(self) -> None:
        """Hold the queued playback while the player is paused."""
        self._playback.paused = True

    def resume(self, skip_s: float = 0.0) -> None:
        """Go on after `pause`, past the `skip_s` that the player threw away."""
        self._playback.resume(round(number("skip_s", skip_s, 0, CAPACITY_S) * self.rate))

    def capture(self, mic: Signal) -> Signal:
        """Cancel one block against as much queued playback, or against silence if there is none."""
        heard = self._heard(mic)
        check_finite("mic", heard)
        return self._cancel(mic, heard, self._playback.take(len(heard)))

    def flush(self) -> Signal:
        """End the stream: its last `latency` samples, shaped and typed as the last output was.

        What was learned stays, for a stream that follows.
        """
        engine.mark_end(self._engine)
        silence = np.tile(self._engine.signals.mic.offset, (self.latency, 1))
        out = self._cancel(self._last_mic, silence, self._playback.take(self.latency))
        engine.mark_start(self._engine)
        return out

    @property
    def stats(self) -> Stats:
        return stats_of(self._engine, self._playback, self.rate)

    @property
    def speaking(self) -> bool:
        """Whether the local person is speaking now, with or without playback."""
        if not self._options.suppress:
            raise EchofoldError(
                "speaking comes from the suppressor; for a linear output with it, use strength=0"
            )
        return bool(self._engine.suppressor.now["speaking"][0])

    def _heard(self, mic: Signal) -> Signal:
        block = as_block("mic", mic)
        if block.shape[1] != self.mics:
            raise wrong_channels("mic", block, f"this Canceller was made with mics={self.mics}")
        return block

    def _played(self, ref: Signal) -> Signal:
        block = as_block("ref", ref)
        if block.shape[1] != self.speakers:
            raise wrong_channels(
                "ref", block, f"this Canceller was made with speakers={self.speakers}"
            )
        return block

    def _cancel(self, mic: Signal, heard: Signal, played: Signal) -> Signal:
        """The output, shaped and typed as the caller's `mic`."""
        out = np.empty(heard.shape, np.float32)
        if not self._run(heard, played, out):
            check_finite("mic", heard)
            check_finite("ref", played)
        self._last_mic = mic
        return like(mic, out)
