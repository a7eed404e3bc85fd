"""Identified responses, their files, and their scores."""

import json

import numpy as np
import pytest
import sofar
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import RATE, command, over_db, random_paths, through_paths, white

import echofold
from echofold import EchofoldError
from echofold.audio import responses
from echofold.audio.responses import Responses
from echofold.priors.align import advanced
from echofold.scenes import devices
from echofold.scores.paths import distance_over_time, system_distance

SETTINGS = {
    "kalman": {},
    "fdkf": {},
    "nlms": {},
    "dual-path": {},
    "stft-rls": {"hop": 256, "frames": 8},
}


def smooth_paths(taps=1000):
    """With nothing at half the rate, where no fractional delay is exact."""
    spectra = np.fft.rfft(random_paths(2, 2, taps))
    return np.fft.irfft(spectra * np.minimum(np.linspace(4, 0, taps // 2 + 1), 1) ** 3)


@pytest.mark.parametrize("method", SETTINGS)
@pytest.mark.parametrize(("delay", "gain"), [(0, 1), (300, 0.03), (20_000, 4), (-9000, 1)])
def test_responses_are_in_absolute_time_and_true_gain(method, delay, gain):
    paths, ref = gain * smooth_paths(), white(6, 2)
    mic = through_paths(ref, paths, -40)
    mic, ref = (np.pad(mic, ((delay, 0), (0, 0))), ref) if delay > 0 else (mic[-delay:], ref)
    track = echofold.identify(mic, ref, RATE, taps=1500, method=method, **SETTINGS[method])
    assert track.responses.shape == (len(track.times), 2, 2, 1500)
    assert_allclose(track.times[[0, -1]], [0.1, len(mic) / RATE])
    assert (track.starts == 0).all() == (0 <= delay < 700)
    distances = distance_over_time(Responses(paths[None], RATE, np.array([delay])), track)
    assert distances[-1] < (-15 if method == "stft-rls" else -22)
    assert over_db(mic, mic - track.echo, len(mic) / RATE - 1, len(mic) / RATE - 0.1) > 14


def test_tdkf_identifies_with_a_given_delay_and_start():
    paths, ref = random_paths(2, 2, 64), white(0.5, 2)
    mic = devices.delay(through_paths(ref, paths), 160)
    track = echofold.identify(
        mic, ref, RATE, method="tdkf", delay_s=0.01, mean=0 * paths, every_s=0.25
    )
    assert track.times.tolist() == [0.25, 0.5]
    assert system_distance(np.pad(paths, ((0, 0), (0, 0), (160, 0))), track.absolute()) < -40


@pytest.mark.parametrize("method", ["kalman", "fdkf"])
def test_drift_shows_as_a_response_that_moves(method):
    paths, ref = smooth_paths(500)[:1, :1], white(10)
    mic = through_paths(devices.drift(ref[:, 0], RATE, 100)[:, None], paths)
    track = echofold.identify(mic, ref, RATE, taps=600, method=method, every_s=3)
    for time_s, found in zip(track.times[1:3], track.responses[1:3], strict=True):
        assert system_distance(advanced(paths, -1e-4 * RATE * time_s), found) < -18


def test_a_changed_path_is_followed():
    before, after, ref = random_paths(1, 1, 400), random_paths(1, 1, 400, seed=1), white(4)
    mic = np.where(
        np.arange(len(ref))[:, None] < 2 * RATE, *(through_paths(ref, p) for p in (before, after))
    )
    track = echofold.identify(mic[:, 0], ref[:, 0], RATE, taps=400, method="nlms", every_s=2)
    assert track.echo.shape == (len(mic),)
    assert system_distance(np.array([before, after]), track.responses).max() < -40


def test_no_echo_and_too_many_responses_are_refused():
    with pytest.raises(EchofoldError, match="no echo of the reference was found"):
        echofold.identify(white(2), white(2, seed=1), RATE)
    with pytest.raises(EchofoldError, match="over the limit of 4 GiB"):
        echofold.identify(white(20, 4), white(20, 4), RATE, taps=16000, every_s=0.001)


@pytest.mark.parametrize("suffix", [".npz", ".SOFA", ".wav"])
@pytest.mark.parametrize("shape", [(3, 2, 4, 5), (1, 1, 1, 7), (2, 2, 1, 1)])
def test_files_give_back_what_was_written(tmp_path, suffix, shape):
    values = np.random.default_rng(0).normal(0, 3, shape).astype(np.float32)
    written = Responses(values, 44100, np.arange(shape[0]) + 2, np.arange(shape[0]) / 4)
    responses.write(tmp_path / f"paths{suffix}", written)
    found = responses.read(tmp_path / f"paths{suffix}")
    assert found.rate == 44100
    assert_array_equal(found.absolute(), written.absolute())
    if suffix != ".wav":
        for name in ("responses", "starts", "times"):
            assert_array_equal(getattr(found, name), getattr(written, name))


def test_sofa_files_follow_the_standard(tmp_path):
    values = np.arange(24.0).reshape(1, 2, 3, 4)
    responses.write(tmp_path / "ours.sofa", Responses(values, RATE, np.array([5]), np.array([1.0])))
    assert sofar.read_sofa(tmp_path / "ours.sofa", verbose=False).Data_IR[0, 1, :, 2].tolist() == [
        20,
        21,
        22,
        23,
    ]
    theirs = sofar.Sofa("SimpleFreeFieldHRIR")
    theirs.Data_IR, theirs.Data_Delay = np.ones((3, 2, 2)), [[4, 5]]
    sofar.write_sofa(tmp_path / "theirs.sofa", theirs)
    assert responses.read(tmp_path / "theirs.sofa").absolute()[:, 0, 4:].tolist() == [
        [1, 1, 0],
        [0, 1, 1],
    ]


def test_a_pickle_is_never_loaded(tmp_path):
    np.savez(tmp_path / "paths.npz", responses=np.array([print], object), rate=RATE)
    with pytest.raises(EchofoldError, match="allow_pickle=False"):
        responses.read(tmp_path / "paths.npz")


@pytest.mark.parametrize("suffix", [".npz", ".wav"])
@given(at=st.floats(0, 0.999), junk=st.binary(max_size=4), cut=st.booleans())
@settings(derandomize=True, deadline=None, max_examples=150)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, suffix, at, junk, cut):
    path = tmp_path_factory.mktemp("damaged") / f"paths{suffix}"
    responses.write(path, Responses(np.ones((1, 2, 2, 3), np.float32), RATE, np.zeros(1, int)))
    content = path.read_bytes()
    at = int(at * len(content))
    path.write_bytes(content[:at] + junk + content[at + len(junk) :] * (not cut))
    try:
        assert responses.read(path).responses.ndim == 4
    except EchofoldError as error:
        assert path.name in str(error)


def test_the_commands_identify_draw_and_score(tmp_path):
    paths, ref = random_paths(2, 2, 300), white(3, 2)
    soundfile.write(
        tmp_path / "all.wav", np.hstack([through_paths(ref, paths), ref]), RATE, "FLOAT"
    )
    soundfile.write(tmp_path / "true.wav", paths.reshape(4, -1).T, RATE, "FLOAT")
    options = "--ref-channels", "3-4", "--taps", 300, "--plot", "paths.png"
    done = command("identify", "all.wav", "-o", "paths.sofa", *options, cwd=tmp_path)
    assert "2 × 2 responses of 300 taps, at 30 times" in done.stderr
    assert (tmp_path / "paths.png").read_bytes().startswith(b"\x89PNG")
    scores = json.loads(
        command("score", "paths", "true.wav", "paths.sofa", "--json", cwd=tmp_path).stdout
    )
    assert scores["times_s"][-1] == 3
    assert scores["system_distance_db"][-1] < -30 < scores["system_distance_db"][0]
    table = command("score", "paths", "true.wav", "paths.sofa", cwd=tmp_path).stdout.splitlines()
    assert table[-1].split() == ["3.00", f"{scores['system_distance_db'][-1]:.2f}"]
