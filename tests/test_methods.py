"""Every method through the stream, the function and the command."""

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    RATE,
    command,
    echo_of,
    linear,
    over_db,
    speech,
    stream,
    talker_over,
    through,
    white,
)

import echofold
from echofold import Canceller, EchofoldError
from echofold.echo.published import reader
from echofold.scenes import devices

QUICK = ["nlms", "dual-path", "stft-rls", "fdkf"]
SMALL = {
    method: {"method": method, "taps": 128 if method == "tdkf" else 2000}
    for method in [*QUICK, "tdkf"]
}


def both_ways(mic, ref, **options):
    return stream(mic, ref, **options), echofold.cancel(mic, ref, RATE, suppress=False, **options)


@pytest.mark.parametrize("method", SMALL)
@pytest.mark.parametrize("options", [{"suppress": False}, {}, {"suppress": False, "delay_s": 0.01}])
def test_output_does_not_depend_on_the_cuts(method, options):
    ref = speech(3 if method in QUICK else 1)
    mic = echo_of(devices.drift(ref[:, 0], RATE, 150)[:, None], mics=2)
    whole, cut = (Canceller(RATE, 2, **SMALL[method], **options) for _ in range(2))
    edges = np.sort(np.random.default_rng(0).integers(0, len(mic), 150))
    parts = [
        cut.process(*pair) for pair in zip(np.split(mic, edges), np.split(ref, edges), strict=True)
    ]
    expected = whole.process(mic, ref)
    assert_allclose(np.concatenate(parts), expected, atol=1e-6)
    assert whole.stats.locked
    assert np.abs(expected[whole.latency :] - mic[: len(mic) - whole.latency]).max() > 0.01


@pytest.mark.parametrize("method", SMALL)
def test_with_no_echo_the_microphone_passes_exactly_latency_late(method):
    mic, ref = speech(1, "john"), white(1)
    canceller = linear(mic, ref, **SMALL[method])
    out = np.concatenate([canceller.process(mic, ref), canceller.flush()])
    assert_allclose(out[canceller.latency :], mic, atol=1e-6)
    assert_allclose(
        echofold.cancel(mic, ref, RATE, suppress=False, **SMALL[method]), mic, atol=1e-6
    )
    assert not canceller.stats.locked


@pytest.mark.parametrize("method", QUICK)
@pytest.mark.parametrize(("delay_s", "ppm"), [(0.9, 0), (0.001, 120), (0.05, -120)])
def test_alignment_takes_out_delay_and_drift(method, delay_s, ppm):
    ref = speech(12)
    mic = echo_of(devices.drift(ref[:, 0], RATE, ppm)[:, None], delay_s=delay_s, rt60_s=0.15)
    for out in both_ways(mic, ref, **SMALL[method]):
        assert over_db(mic, out, 9, 11.9) > 16


def test_stats_report_the_filters_own_output():
    ref = white(6)
    mic = echo_of(ref, mics=2, noise_db=-56)
    canceller = linear(mic, ref, method="nlms")
    for at in range(0, len(mic), 160):
        canceller.process(mic[at : at + 160], ref[at : at + 160])
    stats = canceller.stats
    assert stats.delay_ms == pytest.approx(32.3, abs=0.5)
    assert 15 < stats.erle_db < 30 and not stats.clipping
    canceller.process(np.array([[0, 1.0], [0, -1.0]]), np.zeros(2))
    assert canceller.stats.clipping


def test_a_jump_in_the_delay_keeps_what_was_learned():
    ref = white(8)
    mic = np.concatenate([echo_of(ref)[: 5 * RATE], echo_of(ref, delay_s=0.33)[5 * RATE :]])
    for out in both_ways(mic, ref, method="dual-path"):
        assert over_db(mic, out, 6, 7) > 30


def test_a_recording_may_start_ahead_of_its_reference():
    ref = speech(10)
    mic = echo_of(ref)[2 * RATE :]
    assert over_db(mic, echofold.cancel(mic, ref, RATE, method="fdkf", suppress=False), 5) > 15


def test_the_suppressor_follows_any_filter():
    ref = speech(10)
    mic = echo_of(ref, rt60_s=0.5)
    talker = talker_over(mic, 7)
    alone = stream(mic + talker, ref, method="stft-rls")
    out = through(Canceller(RATE, method="stft-rls"), mic + talker, ref)
    assert over_db(alone, out, 3, 7) > 6
    assert over_db(talker, out - talker, 7) > over_db(talker, alone - talker, 7)


def test_dual_path_holds_its_foreground_through_double_talk():
    ref = speech(14)
    mic = echo_of(ref)
    talker = talker_over(mic, 9)
    assert over_db(talker, stream(mic + talker, ref, method="dual-path") - talker, 9) > 12


def test_reading_between_samples_is_a_pure_delay():
    times, out = np.arange(400.0), np.empty((200, 1), np.float32)
    reader.read(np.float32(np.sin(2.2 * times))[None], -1, reader.SINCS, 50.3, 1.001, out)
    assert_allclose(out[:, 0], np.sin(2.2 * (50.3 + 1.001 * times[:200])), atol=2e-3)


def test_a_bad_sample_changes_nothing():
    ref = white(0.5)
    mic = echo_of(ref)
    canceller = linear(mic, ref, method="nlms")
    with pytest.raises(EchofoldError, match="ref holds nan at sample 1"):
        canceller.process(mic[:2], np.array([0, np.nan]))
    assert_array_equal(
        canceller.process(mic, ref), linear(mic, ref, method="nlms").process(mic, ref)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "rls"}, "one of kalman, stft-rls, dual-path, nlms, fdkf, tdkf, manifold"),
        ({"method": "nlms", "mu": 1}, "mu is no setting of the nlms method: its settings are step"),
        ({"method": "nlms", "step": 3}, "step must be a number from 0 to 1.99"),
        ({"method": "nlms", "prior": "p.safetensors"}, "takes no prior"),
        ({"method": "fdkf", "prior": 3}, "prior must be a Prior or its file"),
        ({"step": 1}, "step is no setting of the kalman method"),
        ({"delay_s": 0}, "takes no delay_s"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(EchofoldError, match=message):
        Canceller(RATE, **options)


def test_the_command_takes_a_method_and_its_settings(tmp_path):
    ref = np.float32(speech(3))
    mic = np.float32(echo_of(ref))
    for name, audio in (("mic", mic), ("ref", ref)):
        soundfile.write(tmp_path / f"{name}.wav", audio, RATE, "FLOAT")
    options = "--linear", "--method", "stft-rls", "--set", "frames=6", "--set", "time-constant-s=1"
    done = command("cancel", "mic.wav", "ref.wav", "-o", "out.wav", *options, cwd=tmp_path)
    assert "Echo found at 32 ms" in done.stderr
    expected = echofold.cancel(
        mic, ref, RATE, method="stft-rls", suppress=False, frames=6, time_constant_s=1
    )
    assert_allclose(soundfile.read(tmp_path / "out.wav", always_2d=True)[0], expected, atol=1e-5)
