"""Emformer (Shi et al., ICASSP 2021): attention over segments, each with a fixed context.

A segment attends to itself, to `left` earlier frames, to its own copy of `right` later frames, and
to a memory: the layer below's summaries of earlier segments. The copies keep the look-ahead from
growing with depth. One pass takes any number of segments, so training and streaming share it.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from echofold.speech.transducer.sizes import Sizes


class Context(NamedTuple):
    """What a stream keeps of its past."""

    segments: int  # done so far
    pairs: list[Tensor]  # for each layer, keys and values (batch, memory + left, 2 * width)


class Emformer(nn.Module):
    def __init__(self, sizes: Sizes, dropout: float = 0.0) -> None:
        super().__init__()
        self.sizes = sizes
        self.layers = nn.ModuleList(_Layer(sizes, dropout) for _ in range(sizes.layers))
        # Each head's liking for a key by its distance from the query, and last for a memory. Heads
        # start by looking 0, 1, 2, 4... frames back, the first only loosely. With no such sense of
        # order, training spends its first thousand steps on the text alone.
        ahead = sizes.segment + sizes.right
        distances = torch.arange(-sizes.left - ahead, ahead + 1)
        distances[-1] = -sizes.left
        back = torch.tensor([2 ** (head % 6) // 2 for head in range(sizes.heads)] * sizes.layers)
        slopes = torch.where(back > 0, 4 / (back + 0.5), 0.25)
        self.nearness = nn.Parameter(-(distances[:, None] + back).abs() * slopes)

    def forward(self, frames: Tensor, context: Context | None = None) -> tuple[Tensor, Context]:
        """(batch, n * segment + right, width) to (batch, n * segment, width)."""
        sizes = self.sizes
        count = (frames.shape[1] - sizes.right) // sizes.segment
        length = count * sizes.segment
        empty = frames.new_zeros(len(frames), sizes.memory + sizes.left, 2 * sizes.width)
        done, pasts = context or Context(0, [empty] * sizes.layers)
        settled = min(done, max(sizes.memory, sizes.left))  # from here on, the mask stays the same
        order, distance, hidden = _layout(sizes, count, settled, frames.device)
        bias = functional.embedding(distance, self.nearness).permute(2, 0, 1)
        biases = bias.masked_fill(hidden, -torch.inf).contiguous().split(sizes.heads)

        rows, kept = frames[:, order], []
        memory = _means(rows, count, sizes.segment)
        for layer, past, bias in zip(self.layers, pasts, biases, strict=True):
            rows, memory, past = layer(rows, memory, past, bias)
            kept.append(past)
        return rows[:, :length], Context(done + count, kept)


class _Layer(nn.Module):
    def __init__(self, sizes: Sizes, dropout: float) -> None:
        super().__init__()
        self.sizes, width = sizes, sizes.width
        self.before, self.after = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.pair = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.mix, self.drop = nn.Linear(width, width), nn.Dropout(dropout)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, sizes.feed_forward),
            nn.GELU(),
            nn.Linear(sizes.feed_forward, width),
        )

    def forward(
        self, rows: Tensor, memory: Tensor, past: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`rows` are the segments' frames and then their copies of later ones."""
        sizes, count = self.sizes, memory.shape[1]
        normed = self.before(rows)
        queries = self.query(torch.cat([normed, _means(normed, count, sizes.segment)], 1))
        fresh = self.pair(torch.cat([memory.to(normed.dtype), normed], 1))
        past = past.to(fresh.dtype)
        old_memory, old_frames = past[:, : sizes.memory], past[:, sizes.memory :]
        pairs = torch.cat([old_memory, fresh[:, :count], old_frames, fresh[:, count:]], 1)
        q, k, v = (
            part.unflatten(2, (sizes.heads, -1)).transpose(1, 2)
            for part in (queries, *pairs.chunk(2, 2))
        )
        attended = _attend(q, k, v, bias[None].to(queries.dtype))
        mixed = self.mix(attended.transpose(1, 2).flatten(2))
        rows = rows + self.drop(mixed[:, :-count])
        rows = self.after(rows + self.drop(self.feed_forward(rows)))

        newest = sizes.memory + count + count * sizes.segment
        kept = pairs[:, count : count + sizes.memory], pairs[:, newest : newest + sizes.left]
        return rows, mixed[:, -count:], torch.cat(kept, 1).detach()


def _attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    if q.is_cpu and bias.requires_grad:  # PyTorch would fall back to float32, at twice the cost
        return (q * q.shape[-1] ** -0.5 @ k.mT + bias).softmax(-1) @ v
    return functional.scaled_dot_product_attention(q, k, v, bias)


def _means(rows: Tensor, count: int, segment: int) -> Tensor:
    return rows[:, : count * segment].unflatten(1, (count, segment)).mean(2)


@functools.lru_cache(maxsize=64)
def _layout(
    sizes: Sizes, count: int, done: int, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    """The frame in each row; and (queries, keys), the index into `nearness` and what is unseen.

    Queries are frames, copies and summaries. Keys are memories, frames and copies.
    """
    size, segments = sizes.segment, torch.arange(count)
    copy_of = segments.repeat_interleave(sizes.right)
    copies = (copy_of + 1) * size + torch.arange(sizes.right).repeat(count)
    frames, memories = torch.arange(-sizes.left, count * size), torch.arange(-sizes.memory, count)
    rows = torch.cat([frames[sizes.left :], copies])
    asker = torch.cat([frames[sizes.left :] // size, copy_of, segments])[:, None]
    asker_at = torch.cat([rows, segments * size + size // 2])[:, None]
    is_frame = torch.arange(len(asker))[:, None] < len(rows)
    seen = (
        is_frame & (memories < asker) & (memories >= (asker - sizes.memory).clamp(min=-done)),
        (frames < (asker + 1) * size) & (frames >= (asker * size - sizes.left).clamp(-done * size)),
        copy_of == asker,
    )
    behind, ahead = sizes.left + size + sizes.right, size + sizes.right
    apart = (torch.cat([frames, copies]) - asker_at).clamp(-behind, ahead - 1) + behind
    distance = functional.pad(apart, (len(memories), 0), value=behind + ahead)
    return rows.to(device), distance.to(device), ~torch.cat(seen, 1).to(device)
