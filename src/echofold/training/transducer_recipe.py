"""How a transducer is trained: the presets and the schedule. Importing this needs no PyTorch."""

import math
from dataclasses import dataclass, field, replace

from echofold.errors import EchofoldError
from echofold.speech.transducer.sizes import Sizes

AWARE_SHARE = 0.15  # of the scenes in fine-tuning that have playback, from the paper
_FIRST_RATE, _LAST_RATE = 0.01, 0.05  # as shares of the peak
_HELD_UNTIL = 0.5  # of the steps; the paper gives only the warm-up's length


@dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's, where it gives them."""

    sizes: Sizes = field(default_factory=Sizes)
    steps: int | None = None  # None: as many as `epochs` take
    epochs: float = 8  # passes over as much audio as the corpus holds
    tuning_share: float = 1 / 8  # of the steps or epochs, that AEC-aware fine-tuning adds
    rate: float = 5e-4
    warm_up: int = 10_000  # steps
    muon: bool = False  # for the hidden matrices, in place of AdamW
    dropout: float = 0.1
    label_dropout: float = 0.0  # stops the predictor from learning a small corpus by heart
    plain_share: float = 0.1  # of the steps, before SpecAugment, which slows the start
    ctc_weight: float = 0.3
    batch: int = 16  # scenes in one pass of the network
    parts: int = 8  # passes in a step, shared out among the processes
    reuse: int = 1  # times that a scene is learned from, where simulation cannot keep up
    shelf: int = 2048  # the latest scenes, from which a batch is then drawn
    scene_s: float = 30.0
    gap_s: tuple[float, float] = (-2.0, 1.2)  # between turns; negative is overlap
    snr_db: tuple[float, float] = (-5.0, 30.0)
    validation_scenes: int = 128
    seed: int = 0
    bfloat16: bool = False

    def __post_init__(self) -> None:
        if self.batch % self.reuse:
            raise EchofoldError(f"the batch must be a multiple of {self.reuse}, not {self.batch}")

    def tuning(self) -> "Recipe":
        """For fine-tuning a model that this recipe trained: shorter, and at a tenth of the rate."""
        return replace(
            self,
            steps=self.steps and math.ceil(self.steps * self.tuning_share),
            epochs=self.epochs * self.tuning_share,
            rate=self.rate / 10,  # near where training ended; more undoes what it learned last
            warm_up=math.ceil(self.warm_up * self.tuning_share),
            plain_share=0.0,
            ctc_weight=0.0,  # a model does not keep that output, and a new one would upset it
            seed=self.seed + 1,
        )

    def steps_for(self, corpus_s: float) -> int:
        step_s = self.batch * self.parts * self.scene_s
        return self.steps or math.ceil(self.epochs * corpus_s / step_s)

    def schedule(self, step: int, steps: int) -> float:
        """Three stages: a linear rise, a hold, and an exponential fall.

        A run too short for its warm-up spends a quarter of its steps on it.
        """
        rise = min(step / min(self.warm_up, steps / 4), 1)
        fall = max(step / steps - _HELD_UNTIL, 0) / (1 - _HELD_UNTIL)
        return (_FIRST_RATE + (1 - _FIRST_RATE) * rise) * _LAST_RATE**fall


_SMALL = Recipe(
    Sizes(
        channels=16,
        width=144,
        layers=4,
        feed_forward=384,
        predictor=128,
        joiner=192,
        units=256,
        left=16,
        memory=2,
    ),
    steps=10_800,
    tuning_share=1 / 12,
    rate=4e-3,
    warm_up=150,
    muon=True,
    dropout=0.0,
    label_dropout=0.3,
    plain_share=0.2,
    ctc_weight=0.6,
    batch=8,  # a larger pass falls out of a processor's cache
    parts=2,
    reuse=8,
    shelf=1024,
    scene_s=8.0,
    gap_s=(-1.0, 1.0),
    snr_db=(5.0, 35.0),
    validation_scenes=32,
)
PRESETS = {
    "paper": Recipe(),
    "small": _SMALL,
    "tiny": replace(
        _SMALL,
        sizes=replace(_SMALL.sizes, channels=6, width=96, layers=2, feed_forward=192, joiner=128),
        steps=200,
        rate=1e-2,
        warm_up=20,
        label_dropout=0.0,
        plain_share=1.0,
        parts=1,
        shelf=64,
        scene_s=5.0,
        snr_db=(15.0, 35.0),
        validation_scenes=4,
    ),
}
