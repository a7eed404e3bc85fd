"""A head from a SOFA file of free-field responses."""

from pathlib import Path

import numpy as np

from echofold.audio import responses
from echofold.audio.levels import Signal
from echofold.errors import EchofoldError
from echofold.extras import optional
from echofold.priors.conditioning import conditioned, delayed
from echofold.scenes.harmonics import ORDER, HarmonicHead, unit_vectors

_LONGEST_S = 0.1  # past this, a response holds a room


def load_head(path: Path | None, rate: int, order: int = ORDER) -> HarmonicHead:
    """With no file, a rigid sphere. A sparse grid of directions lowers the order."""
    if path is None:
        return HarmonicHead.sphere(rate, order)
    if path.suffix.lower() != ".sofa":
        raise EchofoldError(f"a head is a .sofa file, which {path} is not")
    found = responses.read(path)
    count, _, emitters, taps = found.responses.shape
    if emitters > 1 or taps + np.ptp(found.starts) > _LONGEST_S * found.rate:
        raise EchofoldError(
            f"{path} is not a head in a free field, which has one source and at most {_LONGEST_S} s"
            f" a response: it has {emitters} and {taps / found.rate:.3f} s"
        )
    late = delayed(found.responses[:, :, 0], found.starts - found.starts.min())
    heard, order = conditioned(late, found.rate, rate, None), min(order, int(count**0.5) - 1)
    try:
        return HarmonicHead.fit(_directions(path, count), heard, rate, max(order, 1))
    except (LookupError, AttributeError, ValueError) as error:
        raise EchofoldError(f"cannot use {path} as a head: {error}") from error


def _directions(path: Path, count: int) -> Signal:
    """(count, 3): of each source, in the axes of the head, which may be what was turned."""
    with optional("netCDF4", "sofa", f"reading {path}").Dataset(path.resolve()) as file:
        file.set_auto_mask(False)

        def vectors(name: str, usual: list[float] | None, typed_by: str = "") -> Signal:
            if usual and name not in file.variables:
                return np.broadcast_to(usual, (count, 3))
            values = np.broadcast_to(file[name][:], (count, 3))
            if getattr(file[typed_by or name], "Type", "cartesian").lower() == "spherical":
                return unit_vectors(*np.radians(values.T[:2])) * values[:, 2:]
            return values

        source = vectors("SourcePosition", None) - vectors("ListenerPosition", [0, 0, 0])
        ahead = vectors("ListenerView", [1, 0, 0])
        left = np.cross(vectors("ListenerUp", [0, 0, 1], "ListenerView"), ahead)
    axes = np.stack([ahead, left, np.cross(ahead, left), source], 1)
    lengths = np.linalg.norm(axes, axis=2, keepdims=True)
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise ValueError("a source lies at the listener, or the listener has no view")
    axes = axes / lengths
    return np.einsum("cax,cx->ca", axes[:, :3], axes[:, 3])
