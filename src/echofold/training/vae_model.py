"""The β-VAE of the manifold paper. One class is all seven of its variants."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from echofold.priors.decoder import Layer
from echofold.priors.variants import Plan


class Heads(nn.Module):
    """`heads` dense layers side by side, with one copy of the weights or one each."""

    def __init__(self, inputs: int, outputs: int, heads: int = 1, copies: int = 1) -> None:
        super().__init__()
        self.heads = heads
        self.copies = nn.ModuleList(nn.Linear(inputs, outputs) for _ in range(copies))
        for weight, bias in self.weights():  # PyTorch's own start shrinks a signal at every layer
            nn.init.normal_(weight, std=(2 / inputs) ** 0.5)
            nn.init.zeros_(bias)

    def forward(self, values: Tensor) -> Tensor:
        """(batch, heads × inputs) to (batch, heads × outputs)."""
        values = values.unflatten(1, (self.heads, -1))
        if len(self.copies) == 1:
            return self.copies[0](values).flatten(1)
        return torch.cat([c(v) for c, v in zip(self.copies, values.unbind(1), strict=True)], 1)

    def weights(self) -> list[tuple[Tensor, Tensor]]:
        return [(copy.get_parameter("weight"), copy.get_parameter("bias")) for copy in self.copies]

    def exported(self, swish: bool) -> Layer:
        parts = zip(*self.weights(), strict=True)
        weight, bias = (torch.stack(part).detach().cpu().numpy() for part in parts)
        return Layer(weight, bias, self.heads, swish)


class Stack(nn.Module):
    """Swish between the layers and none after the last, plus a linear `bypass` if one is given."""

    def __init__(self, layers: list[Heads], bypass: Tensor | None) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.bypass = None if bypass is None else nn.Parameter(bypass)
        for weight, _ in layers[-1].weights():  # with a bypass, the stack starts as that alone
            weight.data *= 0.1 if bypass is None else 0

    def forward(self, inputs: Tensor) -> Tensor:
        values = self.layers[0](inputs)
        for layer in self.layers[1:]:
            values = layer(nn.functional.silu(values))
        return values if self.bypass is None else values + inputs @ self.bypass.T

    def exported(self) -> tuple[Layer, ...]:
        layers = cast(list[Heads], list(self.layers))
        return tuple(layer.exported(layer is not layers[-1]) for layer in layers)


class Vae(nn.Module):
    """`start`, if given, is a linear encoder (dim, size) and decoder (size, dim) to improve on."""

    def __init__(
        self, decoder: Plan, encoder: Plan, start: tuple[Tensor, Tensor] | None = None
    ) -> None:
        super().__init__()
        self.dim = dim = decoder.inner[0]
        into, out_of = None, None
        if start is not None:
            into, out_of = torch.cat([start[0], torch.zeros_like(start[0])]), start[1]
        inner, outer = (2 * dim, *encoder.inner[1:])[::-1], encoder.outer[::-1]
        layers = [Heads(a, b, encoder.heads, encoder.copies) for a, b in pairwise(outer)]
        self.encoder = Stack([*layers, *(Heads(a, b) for a, b in pairwise(inner))], into)
        layers = [Heads(a, b, decoder.heads, decoder.copies) for a, b in pairwise(decoder.outer)]
        self.decoder = Stack([*(Heads(a, b) for a, b in pairwise(decoder.inner)), *layers], out_of)

    def encode(self, examples: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log variance of the latent, each (batch, dim)."""
        mean, log_variance = self.encoder(examples).float().chunk(2, 1)
        return mean, (log_variance - 4).clamp(max=4)  # it starts as nearly an autoencoder

    def forward(self, examples: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """The mean square error of a value, and the Kullback-Leibler divergence of an example."""
        mean, log_variance = self.encode(examples)
        decoded = self.decoder(mean + draws * (log_variance / 2).exp())
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
        return (decoded.float() - examples).square().mean(), divergence
