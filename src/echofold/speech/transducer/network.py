"""The transducer: a convolutional front end and Emformer, a predictor, and a joiner."""

import torch
from torch import Tensor, nn

from echofold.speech.transducer.emformer import Context, Emformer
from echofold.speech.transducer.sizes import MELS, STACK, Sizes

Hidden = tuple[Tensor, Tensor]  # the LSTM's state, each (1, batch, predictor)


class FrontEnd(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.blocks = nn.Sequential(
            *_block(sizes.beams, sizes.channels), *_block(sizes.channels, sizes.channels)
        )
        self.project = nn.Linear(STACK * sizes.channels * MELS // 4, sizes.width)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, frames * STACK + HISTORY, beams, mels) to (batch, frames, width)."""
        maps = self.blocks(features.transpose(1, 2).contiguous(memory_format=torch.channels_last))
        return self.project(maps.permute(0, 2, 3, 1).unflatten(1, (-1, STACK)).flatten(2))

    def track(self, wanted: bool) -> None:
        """Whether batches in training update the statistics that inference normalises by."""
        for block in self.blocks:
            if isinstance(block, nn.BatchNorm2d):
                block.track_running_stats = wanted


def _block(inputs: int, outputs: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, 2 * outputs, (2, 5), stride=(1, 2), padding=(0, 2), bias=False)
    return [convolution, nn.BatchNorm2d(2 * outputs, momentum=0.03), _Gate()]


class _Gate(nn.Module):
    """A gated linear unit. PyTorch's own is five times slower with the channels innermost."""

    def forward(self, maps: Tensor) -> Tensor:
        values, gates = maps.permute(0, 2, 3, 1).chunk(2, -1)
        return (values * gates.contiguous().sigmoid()).permute(0, 3, 1, 2)


class Predictor(nn.Module):
    def __init__(self, sizes: Sizes, dropout: float) -> None:
        super().__init__()
        width = sizes.predictor
        self.embed = nn.Sequential(nn.Embedding(sizes.units, width), nn.LayerNorm(width))
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.project = nn.Sequential(
            nn.LayerNorm(width), nn.Dropout(dropout), nn.Linear(width, sizes.joiner)
        )

    def forward(self, labels: Tensor, hidden: Hidden | None = None) -> tuple[Tensor, Hidden]:
        """(batch, labels), which begin with a blank, to (batch, labels, joiner)."""
        with torch.autocast(labels.device.type, enabled=False):  # the state needs the precision
            outputs, state = self.lstm(self.embed(labels), hidden)
        return self.project(outputs), state


class Transducer(nn.Module):
    def __init__(self, sizes: Sizes, dropout: float = 0.0) -> None:
        super().__init__()
        self.sizes = sizes
        self.front_end, self.emformer = FrontEnd(sizes), Emformer(sizes, dropout)
        self.project = nn.Linear(sizes.width, sizes.joiner)
        self.predictor = Predictor(sizes, dropout)
        self.output = nn.Linear(sizes.joiner, sizes.units)

    def encode(self, features: Tensor, context: Context | None = None) -> tuple[Tensor, Context]:
        """(batch, sizes.feature_frames(n), beams, mels) to (batch, n * segment, joiner)."""
        frames, kept = self.emformer(self.front_end(features), context)
        return self.project(frames), kept

    def join(self, encoded: Tensor, predicted: Tensor) -> Tensor:
        """Two (..., joiner) to the log-probabilities of the units, (..., units)."""
        return self.output((encoded + predicted).relu()).float().log_softmax(-1)
