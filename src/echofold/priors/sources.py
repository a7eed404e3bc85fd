"""Gathers a training set from arrays, files, folders and what `identify` found."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from echofold.audio import files, responses
from echofold.audio.levels import Signal
from echofold.audio.responses import MOST_BYTES, Responses
from echofold.errors import EchofoldError
from echofold.priors import conditioning
from echofold.priors.align import advanced, shifts
from echofold.priors.examples import Examples, load_examples

Source = Signal | Examples | Responses | str | os.PathLike[str]
_SUFFIXES = (*responses.SUFFIXES, *files.READABLE_SUFFIXES)
_SAME_DELAY_S = 0.001


class Gathered(NamedTuple):
    examples: Examples
    rate: int
    delay_s: float | None  # of tap 0, if the sources agree on it


def gather(
    sources: Source | Sequence[Source],
    rate: int | None,
    *,
    taps: int | None = None,
    align: bool | None = None,
    speakers: int | None = None,
    one_speaker_each: bool = False,
    high_pass_hz: float = 0,
) -> Gathered:
    """The options are `learn_prior`'s."""
    listed = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not listed:
        raise EchofoldError("there are no responses to learn from")
    if mixed := [each for each in listed if _is_mixed(each)]:
        if len(listed) > 1 or align:
            raise EchofoldError("a simulated set is learned from alone, and needs no lining up")
        examples, own = (mixed[0], rate) if isinstance(mixed[0], Examples) else _load(mixed[0])
        own, rate = _known(own), _known(rate or own)
        parts = conditioning.conditioned(examples.parts, own, rate, taps, high_pass_hz)
        return Gathered(replace(examples, parts=parts), rate, 0.0)

    named = [each for source in listed for each in _read(source, rate, speakers)]
    rate = rate or min(found.rate for _, found in named)
    for name, found in named:
        if found.responses.shape[1:3] != (first := named[0][1].responses).shape[1:3]:
            raise EchofoldError(
                f"{name} has (mics, speakers) = {found.responses.shape[1:3]}, "
                f"but {named[0][0]} has {first.shape[1:3]}"
            )
        if one_speaker_each and len(found.responses) != len(first):
            raise EchofoldError(
                f"to be joined as loudspeakers, {name} needs the {len(first)} responses "
                f"of {named[0][0]}, not {len(found.responses)}"
            )
    align = any(found.times is not None for _, found in named) if align is None else align
    sets = [_settled(name, found) for name, found in named]
    earliest_s = min(found.starts.min() / found.rate for found in sets)
    apart = align and not one_speaker_each  # each keeps its own start until it is lined up
    arrays, starts_s = [], []
    for found in sets:
        base = found.starts if apart else np.full(len(found.starts), round(earliest_s * found.rate))
        late = conditioning.delayed(found.responses, found.starts - base)
        arrays.append(conditioning.conditioned(late, found.rate, rate, None, high_pass_hz))
        starts_s.append(base / found.rate)
    longest = max(each.shape[3] for each in arrays) if align or not taps else taps
    if (size := 4 * longest * sum(each[..., 0].size for each in arrays)) > MOST_BYTES:
        raise EchofoldError(f"the responses take {size >> 30} GiB, over {MOST_BYTES >> 30} GiB")
    joined = np.concatenate([conditioning.cut(a, longest) for a in arrays], 2 * one_speaker_each)
    delays_s = starts_s[0] if one_speaker_each else np.concatenate(starts_s)
    if align:
        by = shifts(Examples.of(joined).parts[:, 0], rate)
        joined = np.stack([advanced(*pair) for pair in zip(joined, by, strict=True)])
        delays_s = delays_s + by / rate
    delay_s = float(np.median(delays_s)) if np.ptp(delays_s) <= _SAME_DELAY_S else None
    return Gathered(Examples.of(conditioning.cut(joined, taps)), rate, delay_s)


def files_in(path: Path) -> list[Path]:
    """A file itself, or every file of responses at any depth of a folder."""
    if not path.is_dir():
        return [path]
    inside = (p for p in path.rglob("*") if not p.name.startswith(".") and p.is_file())
    if found := sorted(p for p in inside if p.suffix.lower() in _SUFFIXES):
        return found
    raise EchofoldError(f"{path} holds no responses ({', '.join(responses.SUFFIXES)})")


def _is_mixed(source: object) -> bool:
    named = isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".safetensors"
    return named or isinstance(source, Examples)


def _load(source: object) -> tuple[Examples, int]:
    return load_examples(Path(str(source)))


def _known(rate: int | None) -> int:
    if rate is None:
        raise EchofoldError("responses in an array need their rate")
    return rate


def _read(
    source: object, rate: int | None, speakers: int | None
) -> Iterator[tuple[str, Responses]]:
    if isinstance(source, str | os.PathLike):
        yield from ((str(p), responses.read(p, speakers)) for p in files_in(Path(source)))
    elif isinstance(source, Responses):
        yield "one set", source
    else:
        array = np.asarray(source)
        array = Examples.of(array[None] if array.ndim == 3 else array).parts[:, 0]
        yield "an array", Responses(array, _known(rate), np.zeros(len(array), int))


def _settled(name: str, found: Responses) -> Responses:
    """Of a track, only the later half, by when its filter has converged."""
    kept = np.asarray(found.responses.any((1, 2, 3)))
    if found.times is None:
        kept[:] = kept.any()
    else:
        kept[: len(kept) // 2] = False
    if not kept.any():
        raise EchofoldError(f"{name} holds only zeros" + ", so no echo" * (found.times is not None))
    return found if kept.all() else Responses(found.responses[kept], found.rate, found.starts[kept])
