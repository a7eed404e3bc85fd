"""The streaming canceller."""

from typing import Any

import numpy as np

from echofold import defaults
from echofold.audio.blocks import as_block, check_finite, like, number, wrong_channels
from echofold.audio.levels import Signal
from echofold.echo import engine
from echofold.echo.device import single_prior
from echofold.echo.fused import FusedStream, Stream
from echofold.echo.options import File, Options, PriorSource
from echofold.echo.playback import CAPACITY_S, Playback
from echofold.echo.stats import Stats, stats_of
from echofold.errors import EchofoldError
from echofold.priors.prior import Prior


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
        prior: what is known of the echo paths: a `Prior` or its file.
        tail_s: how long an echo the filter models.
        strength: of the suppressor. Under 1 keeps more of the talker, over 1 removes more echo.
        weights: a file from `echofold train suppressor`, in place of the shipped one.
        delay_s: the bulk delay, if it is known, for any method but the default. Nothing is then
            searched for, and the filter runs from the first sample exactly as published.
        settings: the method's own, and `taps`, which is `tail_s` in samples.
    """

    def __init__(
        self,
        rate: int,
        mics: int = 1,
        speakers: int = 1,
        ref_rate: int | None = None,
        method: str = defaults.METHOD,
        suppress: bool = True,
        prior: PriorSource = None,
        *,
        tail_s: float = defaults.TAIL_S,
        strength: float = defaults.STRENGTH,
        weights: File | None = None,
        delay_s: float | None = None,
        **settings: Any,
    ) -> None:
        layout = rate, mics, speakers, rate if ref_rate is None else ref_rate
        options = Options(
            *layout, method, suppress, prior, tail_s, strength, weights, delay_s, settings
        )
        self._options = options
        self.rate, self.ref_rate = options.rate, options.ref_rate
        self.mics, self.speakers = options.mics, options.speakers
        self.reset()
        self.latency = self._stream.latency

    def reset(self) -> None:
        """Forget the echo path and the queued playback, as after a change of device."""
        self._playback = Playback(self.rate, self.ref_rate, self.speakers)
        self._stream: Stream
        if self._options.fused:
            self._stream = FusedStream(self._options, self._playback.delay)
        else:
            from echofold.echo.published.stream import PublishedStream

            self._stream = PublishedStream(self._options)
        self._last_mic = np.empty((0, self.mics), np.float32)
        self._run = self._stream.run

    def process(self, mic: Signal, ref: Signal) -> Signal:
        """`play(ref)` and then `capture(mic)`."""
        heard, played, playback = as_block("mic", mic), as_block("ref", ref), self._playback
        (samples, mics), shape = heard.shape, played.shape
        waits = playback.queued or playback.resampler or playback.paused
        if waits or mics != self.mics or shape != (samples, self.speakers):
            heard, played = self._heard(heard), self._played(played)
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
        last, silence = self._stream.engine, np.tile(self._stream.silence(), (self.latency, 1))
        if last:
            engine.mark_end(last, self.latency - engine.latency(last))
        out = self._cancel(self._last_mic, silence, self._playback.take(self.latency))
        if last:
            engine.mark_start(last)
        return out

    def prior(self) -> Prior:
        """The echo paths and their delay as they are now, for a later canceller to start from."""
        return single_prior(self._stream.paths(), self.rate, self._playback.delay)

    @property
    def stats(self) -> Stats:
        return stats_of(self._stream.place(), self._stream.health(), self._playback, self.rate)

    @property
    def speaking(self) -> bool:
        """Whether the local person is speaking now, with or without playback."""
        if not (self._options.suppress and self._stream.engine):
            raise EchofoldError(
                "speaking comes from the suppressor; for a linear output with it, use strength=0"
            )
        return bool(self._stream.engine.suppressor.now["speaking"][0])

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
        return out if heard is mic else like(mic, out)
