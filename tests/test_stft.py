import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from echofold.audio import ring
from echofold.audio import stft as transform
from echofold.compiled import lanes


@numba.njit
def there_and_back(stft, past, audio, fraction, spectrum, sums, out):
    for at in range(0, len(audio), stft.hop):
        ring.write(past, at, audio[at : at + stft.hop])
        transform.add_frame(stft, 0, past, 0, at + stft.hop, 0.0, 1.0)
        transform.forward(stft, 1)
        transform.delayed_spectrum(stft, 0, fraction, spectrum)
        transform.inverse(stft, 1)
        transform.overlap_add(stft, 0, True, 0.0, sums, out[at : at + stft.hop])


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 22050, 44100, 96000])
def test_reconstructs_and_matches_numpys_spectrum(rate):
    stft = transform.new_stft(rate, 1)
    frame, span = len(stft.analysis), len(stft.synthesis)
    audio = np.random.default_rng(0).normal(size=(40 * stft.hop, 1)).astype(np.float32)
    spectrum, out = lanes.zeros(stft.bins.shape, lanes.COMPLEX), np.zeros(len(audio), np.float32)
    past = ring.new_ring(1, frame, frame)  # short, so that it wraps
    there_and_back(stft, past, audio, 0.3, spectrum, np.zeros(span, np.float32), out)

    late = span - stft.hop
    assert_allclose(out[late:], audio[:-late, 0], atol=1e-5)
    plain = np.fft.rfft(audio[-frame:, 0] * stft.analysis)
    plain *= np.exp(-2j * np.pi * 0.3 * np.arange(len(plain)) / frame)
    assert_allclose(lanes.unpack(spectrum)[: len(plain)], plain, atol=1e-5)
    assert not lanes.unpack(spectrum)[len(plain) :].any()
