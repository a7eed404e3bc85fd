"""Each published filter against its equations, written plainly in float64.

Letters: t samples, m microphones, i and j loudspeakers or weights, f bins.
"""

import numpy as np
import pytest
from numpy.fft import irfft, rfft
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from support import RATE, over_db, random_paths, through_paths, white

from echofold import EchofoldError
from echofold.filters import dual_path, fdkf, stft_rls
from echofold.filters.methods import new_filter
from echofold.filters.protocol import Setup
from echofold.filters.start import Start
from echofold.priors.pca import fit_pca
from echofold.scores.paths import system_distance

METHODS = ["nlms", "dual-path", "stft-rls", "fdkf", "tdkf"]


def scene(seconds, taps, mics=2, speakers=2, noise_db=-40):
    paths = random_paths(mics, speakers, taps)
    ref = white(seconds, speakers)
    ref[:, -1] += 0.5 * ref[:, 0]
    return (
        paths,
        np.ascontiguousarray(through_paths(ref, paths, noise_db), np.float32),
        np.float32(ref),
    )


def make(method, taps, mics=2, speakers=2, prior=None, **settings):
    return new_filter(method, Setup(RATE, mics, speakers, taps, prior), settings)


def regressors(ref, taps):
    """(samples, speakers * taps), the newest sample first."""
    padded = np.pad(ref.astype(float), ((taps - 1, 0), (0, 0)))
    return np.array([padded[t : t + taps][::-1].T.ravel() for t in range(len(ref))])


def frames(audio, size, hop):
    padded = np.pad(audio.astype(float), ((size - hop, 0), (0, 0)))
    return [padded[at : at + size].T for at in range(0, len(audio), hop)]


def test_nlms_is_equation_3():
    _, mic, ref = scene(0.1, 37)
    h, errors = np.zeros((2, 74)), []
    for x, y in zip(regressors(ref, 37), mic, strict=True):
        errors.append(y - h @ x)
        h += 0.3 / (x @ x + 0.01) * np.outer(errors[-1], x)
    fast = make("nlms", 37, step=0.3, regularisation=0.01)
    assert_allclose(fast.process(mic, ref), errors, atol=1e-6)
    assert_allclose(fast.responses().reshape(2, -1), h, atol=1e-6)


def test_nlms_matches_pyroomacoustics():
    from pyroomacoustics.adaptive import NLMS

    _, mic, ref = scene(0.2, 64, 1, 1)
    theirs, ours = NLMS(64, mu=0.5), make("nlms", 64, 1, 1, regularisation=0)
    for x, y in zip(ref[:, 0].astype(float), mic[:, 0].astype(float), strict=True):
        theirs.update(x, y)
    ours.process(mic, ref)
    assert_allclose(ours.responses()[0, 0], theirs.w, atol=1e-5)


@pytest.mark.parametrize(("size", "hop", "depth"), [(128, 64, 4), (96, 24, 3)])
def test_stft_rls_is_equations_4_to_6(size, hop, depth):
    _, mic, ref = scene(0.48, 100, mics=3)
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size)
    synthesis = window / np.resize((window**3).reshape(-1, hop).sum(0), size)
    keep, x, big_r, r = np.exp(-1 / (0.2 * RATE / hop)), np.zeros((size // 2 + 1, 2 * depth)), 0, 0
    out = np.zeros((len(mic) + size, 3))
    for n, (heard, played) in enumerate(
        zip(frames(mic, size, hop), frames(ref, size, hop), strict=True)
    ):
        y, x = rfft(heard * window**2).T, np.hstack([rfft(played * window**2).T, x[:, :-2]])
        big_r = keep * big_r + (1 - keep) * np.einsum("fi,fj->fij", x, x.conj())
        r = keep * r + (1 - keep) * np.einsum("fi,fm->fim", x, y.conj())
        loading = np.einsum("fii->f", big_r).real * stft_rls.LOADING / x.shape[1]
        h = np.linalg.solve(big_r + loading[:, None, None] * np.eye(x.shape[1]), r).conj()
        out[n * hop :][:size] += (irfft(y - np.einsum("fim,fi->fm", h, x), axis=0).T * synthesis).T
    fast = make("stft-rls", 100, 3, frame=size, hop=hop, frames=depth, time_constant_s=0.2)
    assert_allclose(fast.process(mic, ref), out[: len(mic)], atol=2e-4)


def test_stft_rls_is_stable_through_silence_and_identical_loudspeakers():
    paths, _, ref = scene(2, 100)
    ref = np.concatenate([ref, np.zeros((30 * RATE, 2)), ref, ref])[: 1100 * 512, [0, 0]]
    mic = through_paths(ref, paths, -60)
    fast = make("stft-rls", 100, time_constant_s=0.2)
    out = fast.process(np.ascontiguousarray(mic, np.float32), np.ascontiguousarray(ref, np.float32))
    assert over_db(mic, out, 1, 2) > 20
    assert over_db(mic, out, 33) > 20
    assert np.abs(fast.responses()).max() < 1


def test_dual_path_is_nlms_with_copies_both_ways():
    _, mic, ref = scene(1.6, 100)
    mic[RATE : RATE + 32] += white(0.002, 2, seed=5, level_db=-10)
    block, band = 32, np.arange(33) // 16
    x, w = np.zeros((33, 8), complex), np.zeros((2, 2, 33, 8), complex)
    powers, usual, out, copies = np.zeros((2, 2, 3)), 0, [], np.zeros(2)

    def in_bands(values):
        return np.add.reduceat(values, [0, 16, 32], -1)

    for n, played in enumerate(frames(ref, 2 * block, block)):
        x = np.hstack([rfft(played).T, x[:, :-2]])
        echo = np.einsum("pmfi,fi->pmf", w, x)
        errors = mic[n * block :][:block].T - irfft(echo)[..., block:]
        out.append(errors[0].T)
        e = rfft(np.pad(errors, ((0, 0), (0, 0), (block, 0))))
        powers = dual_path.MEMORY * powers + in_bands(np.abs(e) ** 2)
        better = powers[1] < dual_path.BETTER * powers[0]
        better &= (powers[1].sum(1) < dual_path.OVERALL * powers[0].sum(1))[:, None]
        worse = powers[1] > dual_path.WORSE * powers[0]
        for values, at in ((w, band), (e, band), (powers, slice(None))):
            values[0][better[:, at]] = values[1][better[:, at]]
            values[1][worse[:, at]] = values[0][worse[:, at]]
        copies += better.sum(), worse.sum()
        norm = np.sum(np.abs(x) ** 2, 1)
        usual += (norm - usual) * dual_path.USUAL_RATE
        norm += dual_path.FLOOR * usual + dual_path.NEIGHBOURS * in_bands(norm)[band] / 16
        w[1] += 2 * 0.5 * np.einsum("mf,fi->mfi", e[1] / norm, x.conj())
        turn = w[1, ..., 2 * (n % 4) :][..., :2]
        turn[:] = rfft(irfft(turn, axis=1)[:, :block], 2 * block, axis=1)
    assert copies.all()
    fast = make("dual-path", 100, block=block, step=0.5)
    assert_allclose(fast.process(mic, ref), np.concatenate(out), atol=2e-5)


def random_start(taps):
    rng = np.random.default_rng(3)
    root = rng.normal(0, 0.02, (4 * taps, 4 * taps))
    return rng.normal(0, 0.05, (2, 2, taps)), root @ root.T


def test_fdkf_is_the_multichannel_state_space_filter():
    taps, block, size, fading, keep = 48, 16, 64, 0.998, 0.7
    _, mic, ref = scene(0.3, taps)
    mean, covariance = random_start(taps)
    dft = rfft(np.eye(taps), size)
    p = np.einsum("tf,mitmju,uf->mfij", dft, covariance.reshape((2, 2, taps) * 2), dft.conj())
    w, noise, share, out = rfft(mean, size), 1e-3 * block, block / size, []
    for n, played in enumerate(frames(ref, size, block)):
        x = rfft(played)
        out.append(mic[n * block :][:block] - irfft(np.einsum("mjf,jf->mf", w, x))[:, -block:].T)
        e = rfft(np.pad(out[-1].T, ((0, 0), (size - block, 0))))
        noise = keep * noise + (1 - keep) * np.abs(e) ** 2
        px = np.einsum("mfji,if->mfj", p, x.conj())
        doubt = np.einsum("jf,mfj->mf", x, px).real
        doubt += fdkf.ROUNDING * np.einsum("mfjj,jf->mf", p, np.abs(x) ** 2).real
        gain = share * px / (share * doubt + noise)[..., None]
        w = rfft(irfft(w + np.einsum("mfj,mf->mjf", gain, e))[..., :taps], size)
        p = p - share * np.einsum("mfj,lf,mfli->mfji", gain, x, p)
        power = np.abs(w.swapaxes(1, 2)) ** 2 + np.einsum("mfjj->mfj", p).real
        w, p = fading * w, fading**2 * p + (1 - fading**2) * power[..., None] * np.eye(2)
    start = {"mean": mean, "covariance": covariance, "noise": 1e-3}
    fast = make("fdkf", taps, block=block, fading=fading, smoothing=keep, **start)
    assert_allclose(fast.process(mic, ref), np.concatenate(out), atol=1e-5)
    assert_allclose(fast.responses(), irfft(w)[..., :taps], atol=1e-5)


@pytest.mark.parametrize("joint", [True, False])
def test_tdkf_is_equations_5_and_6(joint):
    taps, block, fading, keep = 20, 8, 0.999, 0.9
    _, mic, ref = scene(0.1, taps)
    mean, covariance = random_start(taps)
    h, p = mean.ravel(), covariance if joint else np.diag(covariance.diagonal())
    noise, walk, out, rows = 1e-3, 0, [], regressors(ref, taps)
    for at in range(0, len(mic), block):
        x = block_diag(*[rows[at : at + block]] * 2)
        e = mic[at : at + block].T.ravel() - x @ h
        out.append(e.reshape(2, -1).T)
        noise = keep * noise + (1 - keep) * e**2
        gain = p @ x.T @ np.linalg.inv(x @ p @ x.T + np.diag(noise))
        walk = keep * walk + (1 - keep) * (gain @ e) ** 2
        h, p = fading * (h + gain @ e), fading**2 * (p - gain @ x @ p) + np.diag(walk)
    given = covariance if joint else covariance.diagonal().reshape(mean.shape)
    start = {"mean": mean, "covariance": given, "noise": 1e-3}
    fast = make("tdkf", taps, block=block, fading=fading, smoothing=keep, **start)
    assert_allclose(fast.process(mic, ref), np.concatenate(out), atol=1e-6)
    assert_allclose(fast.responses().ravel(), h, atol=1e-6)


def test_a_prior_gives_both_kalman_filters_the_covariance_of_its_examples():
    examples = np.random.default_rng(0).normal(size=(9, 2, 2, 12))
    start = Start(Setup(RATE, 2, 2, 12, fit_pca(examples, RATE, 9)), None, None)
    covariance = np.cov(examples.reshape(9, -1).T, ddof=0)
    assert_allclose(start.dense(slice(0, 2), float), covariance, atol=0.01, rtol=0.13)
    given = Start(Setup(RATE, 2, 2, 12), None, start.dense(slice(0, 2), float))
    assert_allclose(start.per_bin(32), given.per_bin(32), atol=1e-4)


@pytest.mark.parametrize(("method", "taps"), [(m, 128 if m == "tdkf" else 2000) for m in METHODS])
def test_white_playback_finds_a_2_by_2_path(method, taps):
    paths, ref = random_paths(2, 2, taps), np.float32(white(8 if taps > 128 else 1, 2))
    settings = {"hop": 256, "frames": 10} if method == "stft-rls" else {}
    if method == "stft-rls":  # its frames reach no further ahead than the first one
        paths = np.roll(paths, 256, 2) * (np.arange(taps) >= 256)
    fast = make(method, taps, **settings)
    fast.process(np.ascontiguousarray(through_paths(ref, paths, -40), np.float32), ref)
    assert system_distance(paths, fast.responses()) < -25


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("level", [0, 1e-12, 2.0**31])
def test_no_level_breaks_a_filter(method, level):
    _, mic, ref = scene(0.512, 24, noise_db=-300)
    fast = make(method, 24)
    for heard, played in ((mic * level, ref * level), (mic, ref * level), (mic * level, ref)):
        assert np.isfinite(fast.process(heard, played)).all()
    assert np.isfinite(fast.responses()).all()


def test_tdkf_refuses_a_size_that_memory_cannot_hold():
    with pytest.raises(
        EchofoldError, match=r"tdkf needs 976\d\.\d GiB for 4 × 8 paths of 71555 taps"
    ):
        make("tdkf", 71555, 4, 8)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mean": np.zeros((2, 2, 9))}, r"mean must be one number or shaped \(2, 2, 8\)"),
        ({"covariance": -1.0}, "negative variance"),
        ({"covariance": np.full((32, 32), np.nan)}, "finite"),
        ({"noise": [1, 2, 3]}, r"shaped \(2,\)"),
    ],
)
def test_a_bad_start_is_named(settings, message):
    with pytest.raises(EchofoldError, match=message):
        make("fdkf", 8, **settings)
