"""Examples for the suppressor: simulated calls, run through the real linear canceller."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import fft, ndimage

from echofold.audio.levels import SILENCE, Signal, gain
from echofold.audio.outputs import whole
from echofold.compiled import lanes
from echofold.defaults import TAIL_S
from echofold.echo import engine
from echofold.echo.suppressor import weights
from echofold.echo.suppressor.features import BANDS, BINS, EDGES, INPUTS
from echofold.jobs import runner
from echofold.scenes.calls import Call, Voice, random_call

CALL_S = 10
FRAMES = 1250
CALLS_PER_SHARD = 32
# Errors are measured on spectra whose magnitudes are raised to these powers: the first weighs what
# is loud, and the second the faint echo that is still heard in a pause.
EXPONENTS = (0.9, 0.35)
FRAME = np.dtype(
    [
        ("features", np.float16, INPUTS),
        # For each exponent and band: the output's power, and its product with the target, with
        # and without their phases.
        ("sums", np.float16, (len(EXPONENTS), 3, BANDS)),
        ("filtered", np.float16),
        ("speaking", np.float16),  # 1, 0, or 0.5 where it is a matter of opinion
    ]
)


def example(call: Call) -> Signal:
    """One `FRAME` for each hop of `call`."""
    chain = engine.new_engine(call.rate, 1, 1, TAIL_S, weights.blank(), strength=0.0)
    run, stft = engine.bind(chain), chain.signals.stft
    count = len(call.mic) // stft.hop
    mic, ref = (
        np.float32(audio[: count * stft.hop]).reshape(count, -1, 1)
        for audio in (call.mic, call.ref)
    )
    features, clean = (
        np.empty((count, INPUTS), np.float32),
        np.empty((count, len(stft.bins)), lanes.COMPLEX),
    )
    out, seen, left = np.empty_like(mic[0]), chain.suppressor.features.flat, chain.clean[0]
    for at in range(count):
        run(mic[at], ref[at], out)
        features[at], clean[at] = seen, left

    def spectra(audio: Signal) -> Signal:
        padded = np.pad(np.float32(audio), (len(stft.analysis) - stft.hop, 0))
        windows = np.lib.stride_tricks.sliding_window_view(padded, len(stft.analysis))
        return _low_bins(fft.rfft(windows[:: stft.hop][:count] * stft.analysis))

    talker, noise = spectra(call.talker), spectra(call.noise)
    frames = np.zeros(count, FRAME)
    frames["features"], frames["filtered"] = features, features[:, 6 * BANDS]
    frames["sums"] = _sums(_low_bins(lanes.unpack(clean)), talker + noise, spectra(call.mic))
    frames["speaking"] = _speaking(talker, noise)
    return frames


def _low_bins(spectra: Signal) -> Signal:
    return np.pad(spectra[:, :BINS], ((0, 0), (0, max(BINS - spectra.shape[1], 0))))


def _power(spectra: Signal) -> Signal:
    return np.asarray(spectra.real**2 + spectra.imag**2)


def _sums(output: Signal, target: Signal, mic: Signal) -> Signal:
    """All that the loss needs of the spectra, since one gain serves a whole band."""
    # Halfway between the two levels, so that neither loud echo nor a faint talker sets the scale.
    level = (
        np.sqrt(_power(mic).mean() * (_power(target).mean() + 1e-3 * _power(mic).mean())) + SILENCE
    )
    output_power, target_power = _power(output) / level + 1e-12, _power(target) / level + 1e-12
    cosine = (output * target.conj()).real / level / np.sqrt(output_power * target_power)
    sums = []
    for exponent in EXPONENTS:
        ours, theirs = output_power ** (exponent / 2), target_power ** (exponent / 2)
        sums.append([ours * ours, ours * theirs * cosine, ours * theirs])
    return np.minimum(np.add.reduceat(np.array(sums), EDGES[:-1], axis=-1), 6e4).transpose(
        2, 0, 1, 3
    )


def _speaking(talker: Signal, noise: Signal) -> Signal:
    speech, background = (_power(spectra[:, 4:128]).sum(1) for spectra in (talker, noise))
    usual = np.sum(speech**2) / (np.sum(speech) + SILENCE)
    clear = speech > np.maximum(usual * gain(-20) ** 2, 2 * background) + SILENCE
    near_speech = ndimage.maximum_filter1d(speech > usual * gain(-40) ** 2 + SILENCE, 13, origin=6)
    return np.where(clear, 1.0, 0.5 * near_speech)


def _write_shard(voice: Voice, seed: int, path: Path) -> None:
    calls = np.zeros((CALLS_PER_SHARD, FRAMES), FRAME)
    for index in range(CALLS_PER_SHARD):
        rng = np.random.default_rng([seed, int(path.stem), index])
        calls[index] = example(
            random_call(rng, voice, CALL_S, 8000 if rng.random() < 0.08 else 16000)
        )
    with whole(path) as draft:
        np.save(draft, calls)


def shards(voice: Voice, seed: int, count: int, folder: Path, **spread: Any) -> list[Signal]:
    """`count` arrays of (CALLS_PER_SHARD, FRAMES), mapped from `folder` and made where missing.

    `spread` holds the options of `runner.results`.
    """
    paths = [folder.resolve() / f"{index:05}.npy" for index in range(count)]
    engine.bind(engine.new_engine(16000, 1, 1, TAIL_S, None, 0.0))  # compile once, for all workers
    missing = [path for path in paths if not path.exists()]
    runner.results(partial(_write_shard, voice, seed), missing, **spread)
    return [np.load(path, mmap_mode="r") for path in paths]
