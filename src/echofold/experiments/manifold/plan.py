"""What each scale trains, and which filters it runs on which signals."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from echofold.priors.variants import VARIANTS
from echofold.training.vae_recipe import Recipe

RATE = 16000
TURNING, MOVING = "turning head", "moving talker"
FDKF_GRID = tuple(product((0.995, 0.999, 0.9995, 0.9999), (0.8, 0.95, 0.99)))
PAPER, GLIDING, STILL = "paper's filter", "default filter", "default filter, speed=0"
THINNED = "default filter, weak=1"


@dataclass(frozen=True)
class Scale:
    pca_dims: tuple[int, ...]
    vae_dims: tuple[int, ...]
    recipe: Recipe  # with any dimension and variant
    variants: tuple[str, ...] = tuple(VARIANTS)
    places: int = 637
    azimuths: int = 180
    order: int = 12
    taps: int = 2000
    seconds: float = 10
    turning_signals: int = 10
    moving_signals: int = 10
    tdkf_signals: int = 10
    tdkf_taps: int = 2000  # its cost grows with the square of these


_NINE = (10, 20, 50, 100, 200, 350, 500, 700, 1000)
SCALES = {
    "smoke": Scale(
        (4, 24),
        (4,),
        Recipe(4, steps=20, batch=32, components=24, width=32),
        ("per-all", "per-path-shared"),
        places=16,
        azimuths=12,
        order=3,
        taps=256,
        seconds=1.024,
        turning_signals=2,
        moving_signals=1,
        tdkf_signals=1,
        tdkf_taps=192,
    ),
    "laptop": Scale(
        (20, 100, 200, 400, 600, 1000),
        (20, 100),
        Recipe(20, steps=3000),
        tdkf_signals=1,
        tdkf_taps=1200,
    ),
    "paper": Scale(_NINE, _NINE, Recipe(10, paper=True, steps=100_000, emphasis="flat")),
}


class Run(NamedTuple):
    experiment: str
    enr_db: int
    signal: int
    model: str  # fdkf, tdkf, pca, or a variant of the VAE
    dim: int = 0
    tracker: str = ""
    settings: tuple[tuple[str, float], ...] = ()

    @property
    def name(self) -> str:
        words = "-".join(map(str, (*self[:-1], *(value for _, value in self.settings))))
        return "".join(c if c.isalnum() or c in ".-" else "_" for c in words)


def runs(scale: Scale) -> list[Run]:
    """Those on one signal stand together, so that a worker renders it once."""
    found = []
    for signal in range(scale.turning_signals):
        scene = (TURNING, 20, signal)
        found += [
            Run(*scene, "fdkf", settings=(("fading", fading), ("smoothing", smoothing)))
            for fading, smoothing in FDKF_GRID
        ]
        found += [Run(*scene, "pca", *both) for both in product(scale.pca_dims, (PAPER, GLIDING))]
        found += [Run(*scene, "pca", dim, THINNED, (("weak", 1),)) for dim in scale.pca_dims[-2:]]
        found += [Run(*scene, *both, PAPER) for both in product(scale.variants, scale.vae_dims)]
        found += [Run(*scene, scale.variants[0], dim, GLIDING) for dim in scale.vae_dims]
    for enr_db, signal in product((0, 20), range(scale.moving_signals)):
        scene = (MOVING, enr_db, signal)
        found.append(Run(*scene, "fdkf", settings=(("fading", 0.9999), ("smoothing", 0.95))))
        found += [Run(*scene, "pca", scale.pca_dims[-1], t) for t in (PAPER, GLIDING, STILL)]
        found += [Run(*scene, "per-path-shared", scale.vae_dims[-1], t) for t in (PAPER, GLIDING)]
    scenes = product([(TURNING, 20), (MOVING, 0), (MOVING, 20)], range(scale.tdkf_signals))
    found += [Run(*scene, signal, "tdkf") for scene, signal in scenes]
    return sorted(found, key=lambda run: (run.signal, run.experiment != TURNING, run.enr_db))
