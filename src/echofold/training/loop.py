"""The training loop: a schedule, checkpoints, and an exact resume."""

import itertools
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from echofold.audio.outputs import whole
from echofold.training import processes

_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.05
_WARM_UP_SHARE = 0.02
_LARGEST_GRADIENT = 1.0
_CHECKPOINT_EVERY_S = 60


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit(
    model: nn.Module,
    losses_at: Callable[[int], Iterable[Tensor | Iterable[Tensor]]],
    steps: int,
    checkpoint: Path,
    report: Callable[[int, float], None],
    *,
    optimisers: list[Optimizer] | None = None,
    schedule: Callable[[int], float] | None = None,
) -> None:
    """Take a step on each loss that `losses_at(step)` gives. It must depend on `step` alone.

    `schedule(step)` is the share of each optimiser's own learning rate. By default the optimisers
    are Muon and AdamW, with a short warm-up and a linear decay.

    A loss may come in parts, whose gradients add up. So do those of the processes under `torchrun`.
    """
    optimisers = optimisers or _muon_and_adamw(model)
    schedule = schedule or (lambda at: min((at + 1) / (_WARM_UP_SHARE * steps), 1 - at / steps))
    rates = [[group["lr"] for group in optimiser.param_groups] for optimiser in optimisers]
    step = _resume(model, optimisers, checkpoint) if checkpoint.exists() else 0
    saved_at = time.monotonic()
    while step < steps:
        for loss in itertools.islice(losses_at(step), steps - step):
            model.zero_grad()
            total = _backward(model, [loss] if isinstance(loss, Tensor) else loss)
            nn.utils.clip_grad_norm_(model.parameters(), _LARGEST_GRADIENT, error_if_nonfinite=True)
            for optimiser, own in zip(optimisers, rates, strict=True):
                for group, rate in zip(optimiser.param_groups, own, strict=True):
                    group["lr"] = rate * schedule(step)
                optimiser.step()
            step += 1
            report(step, total.item())
        due = step == steps or time.monotonic() - saved_at >= _CHECKPOINT_EVERY_S
        if due and processes.rank() == 0:
            _save(model, optimisers, step, checkpoint)
            saved_at = time.monotonic()


def _backward(model: nn.Module, parts: Iterable[Tensor]) -> Tensor:
    values = []
    for part in parts:
        torch.autograd.backward(part)
        values.append(part.detach())
    total = torch.stack(values).sum()
    processes.add_up([total, *(p.grad for p in model.parameters() if p.grad is not None)])
    return total


def _muon_and_adamw(model: nn.Module) -> list[Optimizer]:
    matrices = [p for p in model.parameters() if p.ndim == 2]
    others = [p for p in model.parameters() if p.ndim != 2]
    return [
        torch.optim.Muon(matrices, _LEARNING_RATE, _WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, _LEARNING_RATE, weight_decay=0),
    ]


def _save(model: nn.Module, optimisers: list[Optimizer], step: int, path: Path) -> None:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    for which, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{which}.{index}/{name}": value for name, value in state.items()}
    tensors = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
    with whole(path) as draft:
        draft.write_bytes(safetensors.torch.save({**tensors, "loop/step": torch.tensor(step)}))


def _resume(model: nn.Module, optimisers: list[Optimizer], path: Path) -> int:
    parts: dict[str, dict[str, Any]] = {}
    for key, value in safetensors.torch.load_file(path).items():
        owner, name = key.split("/")
        parts.setdefault(owner, {})[name] = value
    model.load_state_dict(parts["model"])
    for which, optimiser in enumerate(optimisers):
        count = sum(len(group["params"]) for group in optimiser.param_groups)
        states = {index: parts[f"{which}.{index}"] for index in range(count)}
        optimiser.load_state_dict({**optimiser.state_dict(), "state": states})
    return int(parts["loop"]["step"])
