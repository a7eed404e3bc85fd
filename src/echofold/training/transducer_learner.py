"""The transducer with its training losses and optimisers."""

import itertools

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from echofold.speech.transducer.loss import padded_labels, transducer_loss
from echofold.speech.transducer.network import Transducer
from echofold.speech.transducer.units import BLANK, SPEAKER_TOKENS, UNKNOWN
from echofold.training.transducer_batches import Batch
from echofold.training.transducer_recipe import Recipe
from echofold.transcripts.words import SPEAKERS

_WEIGHT_DECAY = 0.05
_BETAS = (0.9, 0.98)


class Learner(nn.Module):
    """Adds a CTC output for each speaker, which teaches the encoder early to tell them apart."""

    def __init__(self, network: Transducer, recipe: Recipe) -> None:
        super().__init__()
        self.network, self._recipe, sizes = network, recipe, network.sizes
        self.ctc = nn.Linear(sizes.joiner, len(SPEAKERS) * sizes.units)

    def forward(self, batch: Batch) -> Tensor:
        """The loss for each encoder frame."""
        network, recipe, device = self.network, self._recipe, batch.features.device
        targets, units = [example.target for example in batch.examples], network.sizes.units
        labels = padded_labels(targets, device)[:, :-1]
        dropped = torch.rand(labels.shape, device=device) < recipe.label_dropout
        dropped &= labels > max(SPEAKER_TOKENS.values())
        with torch.autocast(device.type, torch.bfloat16, enabled=recipe.bfloat16):
            encoded, _ = network.encode(batch.features)
            predicted, _ = network.predictor(labels.masked_fill(dropped, UNKNOWN))
            loss = transducer_loss(network.join, encoded, predicted, targets, units).sum()
            letters = self.ctc(encoded.transpose(0, 1)).unflatten(2, (-1, units)).flatten(1, 2)
        spelled = [own for example in batch.examples for own in example.spelled]
        ctc = nn.functional.ctc_loss(
            letters.float().log_softmax(2),
            torch.tensor(list(itertools.chain(*spelled)), dtype=torch.int64, device=device),
            tuple(target.frames for target in targets for _ in SPEAKERS),  # type: ignore[arg-type]
            tuple(map(len, spelled)),  # type: ignore[arg-type]
            BLANK,
            "sum",
            zero_infinity=True,
        )
        return (loss + recipe.ctc_weight * ctc) / sum(target.frames for target in targets)

    def optimisers(self) -> list[Optimizer]:
        rate, network = self._recipe.rate, self.network
        hidden = (network.front_end, network.emformer.layers, network.project, network.output)
        matrices = [p for module in hidden for p in module.parameters() if p.ndim == 2]
        chosen = set(matrices)
        rest = {"params": [p for p in self.parameters() if p not in chosen], "weight_decay": 0.0}
        if not self._recipe.muon:
            groups = [{"params": matrices, "weight_decay": _WEIGHT_DECAY}, rest]
            return [torch.optim.AdamW(groups, rate, _BETAS)]
        return [
            torch.optim.Muon(matrices, rate, _WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW([rest], rate, _BETAS),
        ]
