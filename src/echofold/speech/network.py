"""The causal network that says how much of each band is self, other or the rest, and who speaks.

Shape letters are those of `speech.frames`, and b for the batch.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from echofold.speech.frames import BANDS

CLASSES = 3  # self, other, and all the rest
_WIDTH, _WIDE, _SQUEEZED = 32, 192, 6  # features of a band, of all bands, and between the two
_KNOTS = 32  # bands with weights of their own; the rest are interpolated

State = dict[str, Tensor]


class Network(nn.Module):
    spread: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.inlet = nn.Parameter(0.15 * torch.randn(features, _WIDTH))
        self.knots = nn.Parameter(torch.zeros(_KNOTS, features + 1, _WIDTH))
        gaps = torch.linspace(0, _KNOTS - 1, BANDS)[:, None] - torch.arange(_KNOTS)
        self.register_buffer("spread", (1 - gaps.abs()).clamp(min=0), persistent=False)
        self.squeeze = nn.Linear(_WIDTH, _SQUEEZED)
        self.gather = nn.Linear(BANDS * _SQUEEZED, _WIDE)
        self.wide = nn.LSTM(_WIDE, _WIDE)
        self.mix = nn.Linear(2 * _WIDE, _WIDE)
        self.scatter = nn.Linear(_WIDE, BANDS * _SQUEEZED + _WIDTH + 2)
        self.across = nn.Linear(_WIDTH + 3 * _SQUEEZED, _WIDTH)
        self.narrow = nn.LSTM(_WIDTH, _WIDTH)
        self.outlet = nn.Linear(2 * _WIDTH, CLASSES)

    def forward(self, features: Tensor, state: State) -> tuple[Tensor, Tensor]:
        """(t, b, k, features) to logits of the classes (t, b, k, 3) and of speech (t, b, 2).

        `state` is carried from one call to the next, and changed in place. It starts empty.
        """
        # A direction looks different at each frequency, so each band has its own first layer.
        own = torch.einsum("kn,nio->kio", self.spread, self.knots)
        bands = torch.einsum("tbki,kio->tbko", features, self.inlet + own[:, 1:]).contiguous()
        bands = functional.silu(bands + own[:, 0].to(bands.dtype))

        # The whole spectrum is followed through time, and each band is told what that found.
        squeezed = self.squeeze(bands)
        gathered = functional.layer_norm(self.gather(squeezed.flatten(2)), (_WIDE,))
        followed = _recur(self.wide, gathered, state, "wide")
        summary = functional.silu(self.mix(torch.cat([gathered, followed], -1)))
        told, shared, speech = self.scatter(summary).split([BANDS * _SQUEEZED, _WIDTH, 2], -1)

        # Each band, with its neighbours, is then followed alone.
        beside = functional.pad(squeezed, (0, 0, 1, 1))
        around = [bands, told.unflatten(2, (BANDS, -1)), beside[:, :, :-2], beside[:, :, 2:]]
        bands = functional.silu(self.across(torch.cat(around, -1)) + shared[:, :, None])
        followed = _recur(self.narrow, bands.flatten(1, 2), state, "narrow").view_as(bands)
        return self.outlet(torch.cat([bands, followed], -1)).float(), speech.float()


def _recur(lstm: nn.LSTM, inputs: Tensor, state: State, name: str) -> Tensor:
    outputs, memory = lstm(inputs, tuple(state[name]) if name in state else None)
    state[name] = torch.stack(memory).detach()
    return outputs.to(inputs.dtype)
