"""The stream of a published filter."""

import numpy as np

from echofold.audio.blocks import LARGEST_SAMPLE
from echofold.audio.levels import Signal
from echofold.audio.ring import at_full_scale
from echofold.compiled.kernels import entry
from echofold.echo import engine, stats
from echofold.echo.options import Options
from echofold.echo.published import reader
from echofold.echo.published.blocks import Blocks
from echofold.echo.published.placer import STEP_S, Placer
from echofold.echo.signals import mix_weights
from echofold.filters.past import Past


class PublishedStream:
    """A `Stream`."""

    def __init__(self, options: Options) -> None:
        self._filter, self._rate = options.new_filter(), options.rate
        self._aligner: _Follower | _Fixed = (
            _Follower(options, Placer(self._filter, options, 0))
            if options.delay_s is None
            else _Fixed(round(options.delay_s * options.rate), options.speakers)
        )
        block, shape = self._filter.block, (options.mics, options.speakers)
        self._blocks = Blocks(self._cancel, block, *shape)
        self.latency = block - 1 + self._filter.latency + self._aligner.latency
        self.engine = options.second_stage().new_engine() if options.suppress else None
        if self.engine:
            self._suppress, self._heard = engine.bind(self.engine), Past(self.latency, options.mics)
            self.latency += engine.latency(self.engine)
        self._powers, self._clipping = [0.0, 0.0], 0
        self._last = np.zeros((1, options.mics), np.float32)
        _survey(self._last)

    def run(self, mic: Signal, ref: Signal, out: Signal) -> bool:
        (heard, clipped), (played, _) = _survey(mic), _survey(ref)
        if heard < 0 or played < 0:
            return False
        left = self._blocks.process(mic, ref)
        if self.engine:
            self._suppress(np.hstack((self._heard.before(mic)[: len(mic)], left)), ref, out)
        else:
            out[:] = left
        self._clipping = self._rate if clipped > 1 else self._clipping - len(mic)
        if played:
            kept, (before, after) = (1 - 1 / self._rate) ** len(mic), self._powers
            self._powers = [before * kept + heard, after * kept + _survey(out)[0]]
        return True

    def silence(self) -> Signal:
        return self._last

    def place(self) -> stats.Place | None:
        return self._aligner.place()

    def health(self) -> stats.Health:
        return stats.Health(self._powers[0], self._powers[1], self._clipping > 0)

    def paths(self) -> tuple[float, Signal] | None:
        delay = self._aligner.delay
        return None if delay is None else (delay, self._filter.responses())

    def _cancel(self, mic: Signal, ref: Signal) -> Signal:
        return self._filter.process(*self._aligner.aligned(mic, ref))


class _Fixed:
    latency = 0

    def __init__(self, delay: int, speakers: int) -> None:
        self.delay, self._past = delay, Past(delay, speakers)

    def aligned(self, mic: Signal, ref: Signal) -> tuple[Signal, Signal]:
        return mic, self._past.before(ref)[: len(ref)] if self.delay else ref

    def place(self) -> stats.Place:
        return stats.Place(self.delay, self.delay, 0.0, False)


class _Follower:
    """Until the echo is found its reference is silent, so the microphone passes untouched."""

    latency = reader.REACH  # reading between samples looks this far ahead

    def __init__(self, options: Options, placer: Placer) -> None:
        self._scout = options.scout().new_engine()
        self._run, self._placer = engine.bind(self._scout), placer
        self._step, self._time = round(STEP_S * options.rate), 0
        self._mix, self._unused = mix_weights(options.mics), np.empty((self._step, 1), np.float32)
        self.delay: float | None = None  # at the start of this step
        self._slope, self._heard = 0.0, Past(self.latency, options.mics)
        self._read(0.0, np.empty((0, options.speakers), np.float32))

    def aligned(self, mic: Signal, ref: Signal) -> tuple[Signal, Signal]:
        out, mix, at = np.zeros(ref.shape, np.float32), mic.dot(self._mix), 0
        while at < len(mic):
            filled = self._time % self._step
            end = min(at + self._step - filled, len(mic))
            self._run(mix[at:end], ref[at:end], self._unused[: end - at])
            if self.delay is not None:
                late = self.latency + self.delay + self._slope * filled
                self._read(self._time - late, out[at:end])
            self._time, at = self._time + end - at, end
            if not self._time % self._step:
                self._decide()
        return self._heard.before(mic)[: len(mic)], out

    def place(self) -> stats.Place | None:
        return stats.place(self._scout)

    def _read(self, first: float, out: Signal) -> None:
        ring = self._scout.signals.ref
        reader.read(ring.samples, ring.size - 1, reader.SINCS, first, 1 - self._slope, out)

    def _decide(self) -> None:
        drifted, delay = self._placer.update(self.place()), self._placer.delay
        if delay is not None:
            self.delay, self._slope = delay - drifted, drifted / self._step


@entry
def _survey(block: Signal) -> tuple[float, int]:
    """The energy, or -1 if a sample is not finite; and the number of samples at full scale."""
    energy, clipped, bad, flat = np.float32(0), np.int32(0), False, block.reshape(-1)
    for n in range(len(flat)):
        energy += flat[n] * flat[n]
        clipped += at_full_scale(flat[n])
        bad |= not abs(flat[n]) <= np.float32(LARGEST_SAMPLE)
    return -1.0 if bad else float(energy), int(clipped)
