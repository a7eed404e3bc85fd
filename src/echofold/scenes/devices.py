"""What real loudspeakers, clocks and drivers do to a signal. Signals here are (samples,)."""

import numpy as np
import soxr
from scipy import fft, signal

from echofold.audio.levels import Signal, at_level, gain, rms


def colour(rng: np.random.Generator, audio: Signal, rate: int, ripple_db: float) -> Signal:
    """A random smooth, minimum-phase frequency response."""
    size = 512
    octaves = np.log2(np.maximum(fft.rfftfreq(size, 1 / rate), 50))
    knots = np.linspace(octaves[0], octaves[-1], 12)
    nepers = np.interp(octaves, knots, rng.normal(0, ripple_db, len(knots))) * np.log(10) / 20
    cepstrum = fft.irfft(nepers)[: size // 2]
    cepstrum[1:] *= 2
    response = fft.irfft(np.exp(fft.rfft(cepstrum, size)))[: size // 2]
    return np.asarray(signal.oaconvolve(audio, response)[: len(audio)])


def band_limit(audio: Signal, rate: int, low_hz: float, high_hz: float) -> Signal:
    sections = signal.butter(2, low_hz, "high", fs=rate, output="sos")
    if high_hz < rate / 2:
        sections = np.vstack([sections, signal.butter(8, high_hz, fs=rate, output="sos")])
    return np.asarray(signal.sosfilt(sections, audio))


def envelope(audio: Signal, rate: int, release_s: float) -> Signal:
    """A level detector with a 4 ms attack, relative to the signal's RMS."""
    step = round(0.004 * rate)
    frames = np.pad(audio, (0, -len(audio) % step)).reshape(-1, step)
    fall = np.arange(len(frames)) * step / rate / release_s
    nepers = np.log(np.sqrt(np.mean(frames**2, axis=1)) / rms(audio) + 1e-6)
    held = np.exp(np.maximum.accumulate(nepers + fall) - fall)
    return np.interp(np.arange(len(audio)), (np.arange(len(frames)) + 0.5) * step, held)


def compress(
    audio: Signal, rate: int, threshold_db: float, ratio: float, release_s: float
) -> Signal:
    """A compressor whose threshold is relative to the signal's RMS."""
    over = np.maximum(envelope(audio, rate, release_s) / gain(threshold_db), 1)
    return np.asarray(audio * over ** (1 / ratio - 1))


def wobble(rng: np.random.Generator, samples: int, rate: int, spread_db: float) -> Signal:
    """A gain that wanders by about `spread_db`, a few times a second."""
    stops = np.arange(0, samples + rate, rate * rng.uniform(0.05, 0.6))
    return np.interp(np.arange(samples), stops, 10 ** (rng.normal(0, spread_db, len(stops)) / 20))


def gate(audio: Signal, rate: int, threshold_db: float, depth_db: float) -> Signal:
    """A noise gate, as in devices that process their microphone before anyone sees it."""
    under = envelope(audio, rate, 0.05) / gain(threshold_db)
    return np.asarray(audio * np.clip(under**2, gain(-depth_db), 1))


def distort(audio: Signal, knee_db: float, asymmetry: float, hardness: float) -> Signal:
    """Saturation from `knee_db` above the RMS; `asymmetry` adds even harmonics."""
    knee = rms(audio) * gain(knee_db)
    driven = audio / knee
    bent = driven / (1 + np.abs(driven) ** hardness) ** (1 / hardness)
    return np.asarray(knee * (bent + asymmetry * bent**2))


def rattle(rng: np.random.Generator, audio: Signal, rate: int, level_db: float) -> Signal:
    """A loose part that buzzes while the bass drives the cone far, `level_db` under the sound."""
    excursion = np.abs(band_limit(audio, rate, 50, rng.uniform(300, 1500)))
    contact = np.maximum(excursion / rms(excursion) - rng.uniform(0, 2.5), 0) ** rng.uniform(1, 2)
    buzz = contact * (rng.normal(size=len(audio)) * rng.random() + np.sign(audio) * rng.random())
    buzz = colour(rng, band_limit(buzz, rate, rng.uniform(200, 2500), rate), rate, 6)
    return audio + at_level(buzz, rms(audio) * gain(level_db))


def drift(audio: Signal, rate: int, ppm: float) -> Signal:
    """As played by a clock that is `ppm` slow, so that the delay grows. The length stays."""
    stretched = soxr.resample(audio, rate, rate * (1 + ppm * 1e-6))[: len(audio)]
    return np.pad(stretched, (0, len(audio) - len(stretched)))


def delay(audio: Signal, samples: int) -> Signal:
    """Later by `samples` along the first axis (earlier if negative). The length stays."""
    moved = np.zeros_like(audio)
    kept = max(len(audio) - abs(samples), 0)
    if samples >= 0:
        moved[len(audio) - kept :] = audio[:kept]
    else:
        moved[:kept] = audio[len(audio) - kept :]
    return moved
