"""The separator's examples, simulated in shards while it trains. Workers need no PyTorch."""

import functools
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from echofold.audio.levels import Signal
from echofold.audio.outputs import whole
from echofold.echo.canceller import Canceller
from echofold.echo.recordings import cancel
from echofold.errors import EchofoldError
from echofold.jobs import runner
from echofold.scenes.conversation_files import Material, loaded
from echofold.scenes.conversations import Settings, conversation
from echofold.scenes.heads import RATE
from echofold.speech.chain import cancelling_for
from echofold.speech.features import Features
from echofold.speech.frames import BANDS, FRAME_S, HOP, analyse
from echofold.training import separator_targets as targets

FRAMES = 768  # 12.3 s


@dataclass(frozen=True)
class Source:
    """All that a shard depends on, beside its number."""

    material: Material
    basis: Signal  # of the features
    seed: int
    conversations: int  # in a shard
    echo_share: float = 0.0
    methods: tuple[str, ...] = ()  # one of them cancels each conversation that has playback


def example(source: Source, shard: int, index: int) -> Signal:
    """(FRAMES, bands, features + 5): the features, the three shares and who is speaking."""
    talkers, noises, paths = loaded(source.material)
    seed = [source.seed, bool(source.echo_share), shard, index]
    rng = np.random.default_rng([*seed, 1])
    settings = Settings(
        turns=16,
        length_s=FRAMES * FRAME_S,
        gap_s=(-2.5, rng.choice([0.5, 3.0])),
        excerpt_s=(0.7, 7.0),
        absent_share=0.1,
        self_db=(0, 20),
        bystander_share=0.75,
        bystander_db=(-14, 3),
        snr_db=(-5, 30) if rng.random() < 0.2 else (12, 45),  # quiet rooms must work too
        playback_share=source.echo_share,
        disguise=True,
    )
    geometry = source.material.geometry
    scene = conversation(talkers, geometry, seed, settings, noises=noises, paths=paths)
    mic = scene.mic()
    if scene.echo is not None:
        mic = _cancelled(mic, scene.ref, str(rng.choice(source.methods)), rng.random() < 0.5)
    spectra, clean = (analyse(np.pad(x, ((HOP, 0), (0, 0)))) for x in (mic, scene.clean()))
    speaking = np.broadcast_to(targets.speaking(clean)[:, None], (FRAMES, BANDS, 2))
    shares = targets.shares(spectra[..., geometry.front], clean)
    return np.concatenate([Features(source.basis)(spectra), shares, speaking], 2, dtype=np.float16)


def _cancelled(mic: Signal, ref: Signal, method: str, streamed: bool) -> Signal:
    """As `Transcriber` does it, convergence and all, or as `transcribe` does."""
    options = cancelling_for(True, {"method": method})
    if not streamed:
        return cancel(mic, ref, RATE, **options)
    stream = Canceller(RATE, mic.shape[1], ref.shape[1], **options)
    return np.concatenate([stream.process(mic, ref), stream.flush()])[stream.latency :]


def _write(source: Source, folder: Path, shard: int) -> Path:
    path = folder / f"shard-{shard}.npy"
    examples = np.array([example(source, shard, n) for n in range(source.conversations)])
    with whole(path) as draft:
        np.save(draft, examples)
    return path


def shards(
    source: Source, numbers: range, folder: Path, jobs: int | None, cluster: str | None
) -> Generator[Signal, None, None]:
    """Each shard in order, an example a conversation. Workers keep a little ahead."""
    work = functools.partial(_write, source, folder.resolve())
    outcomes, ready = runner.run(work, numbers, jobs=jobs, cluster=cluster), {}
    for number in numbers:
        while number not in ready:
            outcome = next(outcomes)
            if outcome.value is None:
                raise EchofoldError(str(outcome.error))
            ready[outcome.item] = outcome.value
        examples = np.load(ready[number])
        ready.pop(number).unlink()
        yield examples
