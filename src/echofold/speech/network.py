"""The causal network that separates self from other, and says when each speaks.

It gives a complex weight for each channel at each time and frequency, so it is a beamformer that
steers itself. Shape letters: t frames, b batch, f bins, m microphones, k bands of two bins.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from echofold.errors import EchofoldError
from echofold.speech.beams import FRAME, MOUTH, RATE, Beams

HOP = FRAME // 2
FRAME_S = HOP / RATE
BINS = FRAME // 2  # the one at 8 kHz is dropped
_BANDS = BINS // 2
_WIDTH, _WIDE, _SQUEEZED = 64, 224, 4  # features of a band, of all bands, and between the two
_KNOTS = 24  # bands with weights of their own; the rest are interpolated
_LOADING = 0.02  # of the diffuse coherence, which bounds the whitening's gain
_LEVEL_KEEP = 0.995  # a frame: the running level forgets in about 3 s
_TINY = 1e-24

State = dict[str, Tensor]


def analyse(audio: Tensor) -> Tensor:
    """(b, channels, samples) to (t, b, f, channels), for every whole frame."""
    window = torch.hann_window(FRAME, device=audio.device).sqrt()
    spectra = torch.fft.rfft(audio.unfold(-1, FRAME, HOP) * window)
    return spectra[..., :BINS].permute(2, 0, 3, 1)


def synthesise(spectra: Tensor) -> Tensor:
    """(t, f) to ((t - 1) × HOP,): the samples that two frames cover."""
    frames = torch.fft.irfft(spectra, FRAME) * torch.hann_window(FRAME).sqrt()
    return (frames[:-1, HOP:] + frames[1:, :HOP]).flatten()


class Network(nn.Module):
    """`basis` (f, m, beams + m, 2) gives the beams, the mouth's and the front's first, and then
    the microphones whitened against diffuse noise."""

    basis: Tensor

    def __init__(self, basis: Tensor) -> None:
        super().__init__()
        self.register_buffer("basis", basis.clone())
        self.mics, self.beams = basis.shape[1], basis.shape[2] - basis.shape[1]
        self.inlet = _ByBand(2 * (self.mics**2 + self.beams + 1), _WIDTH, 0.2)
        self.blocks = nn.ModuleList(_Block(reach) for reach in (1, 3, 2))
        self.wide = nn.ModuleList(_Wide() for _ in range(2))
        self.outlet = _ByBand(_WIDTH, 2 * 2 * (1 + self.mics) * 2, 0.01)
        self.voiced = nn.Parameter(torch.zeros(2 * _WIDE + 2))

    @classmethod
    def for_beams(cls, beams: Beams) -> "Network":
        if not {MOUTH, "0"} <= set(beams.names):
            raise EchofoldError(f"a separator needs beams named {MOUTH} and 0, for straight ahead")
        first = [beams.names.index(MOUTH), beams.names.index("0")]
        order = first + [index for index in range(len(beams.names)) if index not in first]
        powers, modes = np.linalg.eigh(beams.coherence)
        scaled = modes / np.sqrt(powers + _LOADING * powers.mean(1, keepdims=True))[:, None]
        rows = [beams.weights[order].transpose(1, 0, 2), scaled @ modes.conj().mT]
        basis = np.concatenate(rows, axis=1)[:BINS].mT.astype(np.complex64, order="C")
        return cls(torch.view_as_real(torch.from_numpy(basis)))

    def forward(self, spectra: Tensor, state: State) -> tuple[Tensor, Tensor]:
        """Microphones (t, b, f, m) to talkers (t, b, f, 2) and logits of speech (t, b, 2).

        `state` is carried from one call to the next, and changed in place. It starts empty.
        """
        with torch.autocast(spectra.device.type, enabled=False):
            channels = torch.einsum("tbfm,fmc->tbfc", spectra, torch.view_as_complex(self.basis))
            beams, white = channels.split([self.beams, self.mics], -1)
            features = self._features(beams, white, state)
        hidden = self.inlet(features.unflatten(2, (_BANDS, 2)).flatten(3))
        for index, block in enumerate(self.blocks):
            hidden = block(hidden, state, f"block{index}")
            if index < len(self.wide):
                hidden, summary = self.wide[index](hidden, state, f"wide{index}")
        logits = functional.linear(summary, self.voiced[2:].view(2, -1), self.voiced[:2])

        weights = self.outlet(hidden).float().reshape(*spectra.shape[:3], 2, 1 + self.mics, 2)
        mask, steer = torch.view_as_complex(weights).split([1, self.mics], -1)
        talkers = (mask[..., 0] + 0.5) * beams[..., :2] + 0.5 * (steer * white[..., None, :]).sum(
            -1
        )
        return talkers, logits.float()

    def _features(self, beams: Tensor, white: Tensor, state: State) -> Tensor:
        """Where each bin's sound comes from, and how loud it is. None depends on the gain."""
        power = _power(white).mean(-1, keepdim=True) + _TINY
        unit = white * power.rsqrt()
        outer = unit[..., :, None] * unit[..., None, :].conj()
        spatial = (outer.real + outer.imag).flatten(-2)  # all of a Hermitian matrix
        spatial = spatial - torch.eye(self.mics, device=white.device).flatten()
        towards = 0.5 * torch.log(_power(beams) / power + 1e-4) + 0.5
        loudness = 0.25 * torch.log(power / _running_level(power, state) + 1e-9) + 1
        return torch.cat([0.7 * spatial, towards, loudness], -1)


def _power(spectra: Tensor) -> Tensor:
    return spectra.real.square() + spectra.imag.square()


def _running_level(power: Tensor, state: State) -> Tensor:
    """(t, b, 1, 1): an exponential mean over the frames so far, in closed form."""
    frames = power.mean((2, 3)).double()
    ages = torch.arange(1, len(frames) + 1, device=power.device).double()
    keep = (_LEVEL_KEEP**ages)[:, None, None]
    sums = (torch.stack([frames, torch.ones_like(frames)], -1) / keep).cumsum(0)
    sums = keep * (sums + state.get("level", 0))
    state["level"] = sums[-1]
    return (sums[..., :1] / sums[..., 1:]).float()[..., None]


def _recur(lstm: nn.LSTM, inputs: Tensor, state: State, name: str) -> Tensor:
    outputs, memory = lstm(inputs, tuple(state[name]) if name in state else None)
    state[name] = torch.stack(memory).detach()
    return outputs


class _ByBand(nn.Module):
    """A linear layer whose weights change smoothly with frequency, fastest in the bass."""

    spread: Tensor

    def __init__(self, inputs: int, outputs: int, scale: float) -> None:
        super().__init__()
        self.shared = nn.Parameter(scale * torch.randn(inputs, outputs) / 2)
        self.knots = nn.Parameter(torch.zeros(_KNOTS, inputs + 1, outputs))
        places = (torch.arange(_BANDS) / (_BANDS - 1)) ** 0.65 * (_KNOTS - 1)
        spread = (1 - (places[:, None] - torch.arange(_KNOTS)).abs()).clamp(min=0)
        self.register_buffer("spread", spread, persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        own = torch.einsum("kn,nio->kio", self.spread, self.knots)
        outputs = torch.einsum("tbki,kio->tbko", inputs, self.shared + own[:, 1:])
        return outputs.contiguous() + own[:, 0].to(outputs.dtype)


class _Block(nn.Module):
    """Mixes each band with two neighbours, and then follows it through time."""

    def __init__(self, reach: int) -> None:
        super().__init__()
        self.reach = reach
        self.across = nn.Linear(3 * _WIDTH, _WIDTH)
        self.lstm = nn.LSTM(_WIDTH, _WIDTH)
        self.back = nn.Linear(2 * _WIDTH, _WIDTH)

    def forward(self, hidden: Tensor, state: State, name: str) -> Tensor:
        padded = functional.pad(hidden, (0, 0, self.reach, self.reach))
        around = torch.cat([padded[:, :, :_BANDS], hidden, padded[:, :, -_BANDS:]], -1)
        mixed = functional.silu(self.across(around))
        followed = _recur(self.lstm, (hidden + mixed).flatten(1, 2), state, name)
        return hidden + self.back(torch.cat([mixed, followed.view_as(mixed).to(mixed.dtype)], -1))


class _Wide(nn.Module):
    """Follows the whole spectrum through time, and tells every band."""

    def __init__(self) -> None:
        super().__init__()
        self.squeeze = nn.Linear(_WIDTH, _SQUEEZED)
        self.gather = nn.Linear(_BANDS * _SQUEEZED, _WIDE)
        self.lstm = nn.LSTM(_WIDE, _WIDE)
        self.scatter = nn.Linear(_WIDE, _BANDS * _SQUEEZED)
        self.expand = nn.Linear(_SQUEEZED, _WIDTH)
        self.broadcast = nn.Linear(_WIDE, _WIDTH)

    def forward(self, hidden: Tensor, state: State, name: str) -> tuple[Tensor, Tensor]:
        gathered = self.gather(functional.silu(self.squeeze(hidden)).flatten(2))
        gathered = functional.layer_norm(gathered, (_WIDE,))
        summary = _recur(self.lstm, gathered, state, name).to(hidden.dtype)
        told = self.expand(self.scatter(summary).unflatten(2, (_BANDS, _SQUEEZED)))
        return hidden + told + self.broadcast(summary)[:, :, None], summary
