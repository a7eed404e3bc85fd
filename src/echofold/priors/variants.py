"""The seven architectures of the manifold paper's VAE, and the widths of their layers."""

from itertools import pairwise
from typing import NamedTuple

from echofold.errors import EchofoldError


class Variant(NamedTuple):
    """Whether the outer stage has a head for each microphone, and for each loudspeaker."""

    by_mic: bool
    by_source: bool
    shared: bool = False  # the heads have the same weights

    def heads(self, mics: int, speakers: int) -> tuple[int, int]:
        return mics if self.by_mic else 1, speakers if self.by_source else 1


VARIANTS = {
    "per-all": Variant(False, False),
    "per-path": Variant(True, True),
    "per-path-shared": Variant(True, True, shared=True),
    "per-mic": Variant(True, False),
    "per-mic-shared": Variant(True, False, shared=True),
    "per-source": Variant(False, True),
    "per-source-shared": Variant(False, True, shared=True),
}


class Plan(NamedTuple):
    """A decoder, from the latent outwards. The encoder is its mirror."""

    inner: tuple[int, ...]  # the latent, then each layer that all paths go through together
    outer: tuple[int, ...]  # of one head: its input, then each layer
    heads: int
    copies: int  # of the outer weights

    @property
    def parameters(self) -> int:
        def count(widths: tuple[int, ...]) -> int:
            return sum((a + 1) * b for a, b in pairwise(widths))

        return count(self.inner) + self.copies * count(self.outer)


def variant_named(name: str) -> Variant:
    if name not in VARIANTS:
        raise EchofoldError(f"variant must be one of {', '.join(VARIANTS)}, not {name!r}")
    return VARIANTS[name]


def plan(variant: Variant, heads: int, dim: int, waist: int, hidden: int, outputs: int) -> Plan:
    """`waist` is the width between the stages, over all heads; the others are of one head."""
    each = -(-waist // heads)
    first = (max(waist // 2, 1),) if variant.by_mic or variant.by_source else ()
    copies = 1 if variant.shared else heads
    return Plan((dim, *first, each * heads), (each, hidden, outputs), heads, copies)


def paper_plan(variant: Variant, shape: tuple[int, ...], dim: int) -> Plan:
    """The paper gives no widths. These land within 7% of every entry of its Table I."""
    mics, speakers, taps = shape
    rows, columns = variant.heads(mics, speakers)
    outputs = mics * speakers * taps // (rows * columns)
    hidden = round(taps / 2 + 0.45 * outputs)
    return plan(variant, rows * columns, dim, max(2 * dim, taps // 2), hidden, outputs)
