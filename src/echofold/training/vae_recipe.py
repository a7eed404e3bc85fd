"""The choices behind one VAE. They need no PyTorch."""

from dataclasses import dataclass

from echofold.audio.blocks import whole_number
from echofold.priors.variants import variant_named


@dataclass(frozen=True)
class Recipe:
    dim: int
    variant: str = "per-all"
    paper: bool = False  # the paper's layers, loss and optimiser, on the taps themselves
    steps: int = 4000
    batch: int = 256
    seed: int = 0
    bfloat16: bool = False
    # The rest is for the default recipe.
    emphasis: str = "speech"
    components: int = 512  # that the outermost layers keep, over all heads
    width: int = 512  # of the hidden layers

    def __post_init__(self) -> None:
        variant_named(self.variant)
        object.__setattr__(self, "seed", whole_number("seed", self.seed, 0, 2**32))
        limits = {"dim": 8192, "steps": 10**9, "batch": 1 << 16, "components": 8192, "width": 16384}
        for name, most in limits.items():
            object.__setattr__(self, name, whole_number(name, getattr(self, name), 1, most))
