"""The suppressor's network in PyTorch, and its loss."""

import math

import torch
from torch import Tensor, nn

from echofold.audio.levels import Signal
from echofold.echo.suppressor.features import BANDS, CLEAN, INPUTS
from echofold.echo.suppressor.network import CONTRASTS, HIDDEN, SPEAKING
from echofold.echo.suppressor.stage import OVERSHOOT
from echofold.training.suppressor_data import EXPONENTS

# For each of `EXPONENTS`:
_WEIGHTS = (1.0, 1.5)
_PHASE_SHARES = (1.0, 0.3)  # the rest compares magnitudes, which spares a talker mixed with echo
_ENOUGH = (1e-3, 1e-2)  # of the target's power: a smaller error earns little more
_INAUDIBLE = (0.02, 0.2)  # per frame, where a frame at the call's level has a power of 256
_SPEAKING_WEIGHT = 2.0

State = tuple[Tensor, Tensor] | None


class SuppressorModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.read = nn.Linear(INPUTS, HIDDEN)
        self.lstm = nn.LSTM(HIDDEN, HIDDEN, batch_first=True)
        self.write = nn.Linear(HIDDEN, SPEAKING + 1)
        with torch.no_grad():
            self.get_parameter("lstm.bias_ih_l0")[HIDDEN : 2 * HIDDEN] = 1  # remember at first
            self.write.bias[:SPEAKING] = 1  # let through what stands out from the echo

    def forward(self, features: Tensor, state: State = None) -> tuple[Tensor, Tensor, State]:
        """From (calls, frames, INPUTS), the logits of each band's gain and of speaking."""
        hidden, (output, cell) = self.lstm(torch.tanh(self.read(features)), state)
        bias, *slopes, speaking = self.write(hidden).float().split(BANDS, -1)
        rows = features.split(BANDS, -1)
        for slope, row in zip(slopes, CONTRASTS, strict=True):
            bias = torch.addcmul(bias, slope, rows[CLEAN] - rows[row])
        return bias, speaking[..., 0], (output.detach(), cell.detach())

    def loss(self, batch: dict[str, Tensor], state: State) -> tuple[Tensor, State]:
        logits, speaking, state = self(batch["features"], state)
        log_gain = nn.functional.logsigmoid(logits) + math.log(OVERSHOOT)
        sure = (batch["speaking"] != 0.5).float()
        missed = nn.functional.binary_cross_entropy_with_logits(speaking, batch["speaking"], sure)
        total = _SPEAKING_WEIGHT * missed
        for index, exponent in enumerate(EXPONENTS):
            power, along, overlap = (
                batch["sums"][:, :, index] * batch["filtered"][..., None, None]
            ).unbind(2)
            target = (overlap**2 / (power + 1e-9)).sum((1, 2))
            shared = torch.lerp(overlap, along, _PHASE_SHARES[index])
            gain = torch.exp(exponent * log_gain)
            error = (gain * (gain * power - 2 * shared)).sum((1, 2)) + target
            # A logarithm for each call, so that a decibel counts alike on good and bad devices.
            enough = _ENOUGH[index] * target + _INAUDIBLE[index] * logits.shape[1]
            total = total + _WEIGHTS[index] * torch.log(error.clamp(min=0) + enough).mean()
        return total, state

    def export(self) -> dict[str, Signal]:
        """The tensors of the weights file."""
        state = self.state_dict()
        state["gates.weight"] = torch.cat(
            [state["lstm.weight_ih_l0"], state["lstm.weight_hh_l0"]], 1
        )
        state["gates.bias"] = state["lstm.bias_ih_l0"] + state["lstm.bias_hh_l0"]
        return {name: value.cpu().numpy() for name, value in state.items() if "lstm" not in name}
