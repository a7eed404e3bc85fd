"""What the separator is trained towards. Shape letters are those of `speech.network`."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from echofold.speech.network import BINS

_EXPONENT = 0.35  # compresses spectra about as a recogniser's features do
_PHASE_SHARE = 0.35
_LOSING_SPEECH = 2.0  # costs this many times as much as leaving noise in
_TALKERS = (0.5, 1.0)  # the partner is by far the harder
_IDLE = 0.25  # the weight of a frame that the gate should drop anyway
_SPEECH_FLOOR = 1e-3  # of a talker's loudest frame
_LATE, _HOLD = 2, 12  # frames: speech is reported a little late, and through short pauses
_GATE_WEIGHT = 0.15


class Targets(NamedTuple):
    spectra: Tensor  # (t, b, f, 2)
    speaking: Tensor  # (t, b, 2), 0 or 1
    scale: Tensor  # (b, 1, 2), which brings each talker to a power of 1


def targets_of(clean: Tensor, mixture: Tensor) -> Targets:
    """From whole conversations: the talkers (t, b, f, 2) and the microphones (t, b, f, m)."""
    power = clean.abs().square().mean(2)
    loud = (power > _SPEECH_FLOOR * power.amax(0)).float()
    padded = functional.pad(loud.permute(1, 2, 0), (_LATE + _HOLD, -_LATE))
    speaking = functional.max_pool1d(padded, _HOLD + 1, 1).permute(2, 0, 1)
    level = (power * loud).sum(0) / loud.sum(0).clamp(min=1)
    heard = mixture[..., 0].abs().square().mean((0, 2))[:, None]
    level = torch.where(level > 0, level + 3e-3 * heard, 0.1 * heard)
    return Targets(clean, speaking, level.rsqrt()[:, None])


def loss(talkers: Tensor, logits: Tensor, targets: Targets, frames: slice) -> Tensor:
    """For the network's output on `frames` of the conversations."""
    speaking = targets.speaking[frames]
    ours, our_size = _compressed(talkers * targets.scale)
    theirs, their_size = _compressed(targets.spectra[frames] * targets.scale)
    short = their_size - our_size
    errors = (1 - _PHASE_SHARE) * short.square() * torch.where(short > 0, _LOSING_SPEECH, 1.0)
    errors = errors + _PHASE_SHARE * (ours - theirs).square().sum(-1)

    mel = 1 / (1 + torch.arange(BINS, device=logits.device) / 80)
    by_frame = (errors * (mel / mel.sum())[:, None]).sum(2)
    present = torch.maximum(speaking, (their_size.mean(2) > 0.2).float()).clamp(min=_IDLE)
    # The root makes a decibel in a quiet scene count nearly as much as one in a hopeless scene.
    by_talker = ((by_frame * present).mean(0) + 2e-3).sqrt().mean(0)
    gate = functional.binary_cross_entropy_with_logits(logits, speaking)
    return _TALKERS[0] * by_talker[0] + _TALKERS[1] * by_talker[1] + _GATE_WEIGHT * gate


def _compressed(spectra: Tensor) -> tuple[Tensor, Tensor]:
    """As pairs of real numbers, and their sizes."""
    pairs = torch.view_as_real(spectra)
    power = pairs.square().sum(-1) + 1e-5  # a floor 50 dB under the talker
    size = power ** (_EXPONENT / 2)
    return pairs * (size * power.rsqrt())[..., None], size
