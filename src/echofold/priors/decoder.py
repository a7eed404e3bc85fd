"""The map from a latent vector to responses, and its Jacobian. PCA is a decoder with no layers."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from echofold.audio.levels import Signal


class Layer(NamedTuple):
    """`heads` dense layers side by side. They share their weights if there is only one copy."""

    weight: Signal  # (copies, outputs, inputs), both for one head
    bias: Signal  # (copies, outputs)
    heads: int
    swish: bool


@dataclass(frozen=True, eq=False)
class Decoder:
    """responses = offset + features(z) @ basis, where features(z) = layers(z) + bypass @ z.

    The features are (1 or mics, 1 or speakers, width), as `heads` says, and the basis is
    (1 or mics, 1 or speakers, width, taps). Broadcasting the two gives all seven variants.
    """

    basis: Signal
    offset: Signal  # (mics, speakers, taps)
    heads: tuple[int, int] = (1, 1)
    layers: tuple[Layer, ...] = ()
    bypass: Signal | None = None  # (features, dim)

    @property
    def dim(self) -> int:
        return int(self.layers[0].weight.shape[2] if self.layers else self.basis.shape[2])

    @property
    def parameters(self) -> int:
        layers = sum(layer.weight.size + layer.bias.size for layer in self.layers)
        bypass = 0 if self.bypass is None else self.bypass.size
        return int(self.basis.size + self.offset.size + layers + bypass)

    def __call__(self, latent: Signal) -> Signal:
        """(count, dim) to (count, mics, speakers, taps)."""
        return self.offset + self.expand(self.features(latent))

    def expand(self, features: Signal) -> Signal:
        """The last layer, less offset: (*heads, count, width) to (count, mics, speakers, taps)."""
        return np.moveaxis(features @ self.basis, 2, 0)

    def features(self, latent: Signal) -> Signal:
        """(count, dim) to (*heads, count, width)."""
        values = latent
        for layer in self.layers:
            values = _dense(layer, values, layer.bias[:, None])
            if layer.swish:
                values = values * _sigmoid(values)
        return self._by_head(values if self.bypass is None else values + latent @ self.bypass.T)

    def slopes(self, latent: Signal) -> Signal:
        """The Jacobian of the features at one point (dim,), as (*heads, dim, width)."""
        values, slopes = latent[None], np.eye(self.dim, dtype=latent.dtype)
        for layer in self.layers:
            values, slopes = _dense(layer, values, layer.bias[:, None]), _dense(layer, slopes, 0)
            if layer.swish:
                gate = _sigmoid(values)
                slopes *= gate * (1 + values * (1 - gate))
                values = values * gate
        return self._by_head(slopes if self.bypass is None else slopes + self.bypass.T)

    def jacobian(self, latent: Signal) -> Signal:
        """The paper's V at one point (dim,), as (dim, mics, speakers, taps)."""
        return self.expand(self.slopes(latent))

    def moved(self, origin: Signal, axes: Signal) -> "Decoder":
        """The decoder of s, where z = origin + s @ axes."""
        if not self.layers:
            return Decoder(axes @ self.basis, self(origin[None])[0])
        first, offset, bypass = self.layers[0], self.offset, self.bypass
        first = first._replace(
            weight=first.weight @ axes.T, bias=first.bias + first.weight @ origin
        )
        if bypass is not None:
            offset = offset + self.expand(self._by_head(origin[None] @ bypass.T))[0]
            bypass = bypass @ axes.T
        return replace(self, offset=offset, layers=(first, *self.layers[1:]), bypass=bypass)

    def _by_head(self, values: Signal) -> Signal:
        return np.moveaxis(values.reshape(len(values), *self.heads, self.basis.shape[2]), 0, 2)


def _dense(layer: Layer, values: Signal, bias: Signal | int) -> Signal:
    """(count, heads × inputs) to (count, heads × outputs)."""
    inputs = values.reshape(len(values), layer.heads, -1).swapaxes(0, 1)
    return (inputs @ layer.weight.mT + bias).swapaxes(0, 1).reshape(len(values), -1)


def _sigmoid(values: Signal) -> Signal:
    return 0.5 + 0.5 * np.tanh(0.5 * values)  # cannot overflow
