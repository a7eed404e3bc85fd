"""The default mode, with the shipped weights."""

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from support import RATE, between, echo_of, over_db, speech, stream, talker_over, through, white

from echofold import Canceller, EchofoldError
from echofold.audio.levels import gain
from echofold.echo.suppressor import weights
from echofold.scenes import devices


def overdriven(ref, rate=RATE, **options):
    return echo_of(devices.distort(ref[:, 0], 9, 0.2, 3)[:, None], rate, **options)


def default(mic, ref, rate=RATE, **options):
    return through(Canceller(rate, mic.shape[1], ref.shape[1], **options), mic, ref)


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 96000])
def test_removes_the_echo_that_the_filter_leaves_and_keeps_the_talker(rate):
    gains_db = []
    for far, near in (("ljspeech", "john"), ("john", "cori"), ("cori", "ljspeech")):
        ref = speech(10, far, rate)
        echo = overdriven(ref, rate)
        talker = talker_over(echo, 6, rate=rate, ser_db=0, name=near)
        out, plain = default(echo + talker, ref, rate), stream(echo + talker, ref, rate)
        assert over_db(plain, out, 1, 6, rate) > 12
        assert abs(over_db(talker, out, 6, rate=rate)) < 1
        gains_db.append(over_db(plain - talker, out - talker, 6, rate=rate))
    assert np.mean(gains_db) > -0.5


def test_strength_orders_the_suppression_and_zero_is_linear():
    ref = speech(6)
    mic = overdriven(ref)
    outs = [default(mic, ref, strength=strength) for strength in (0, 0.2, 1, 4)]
    assert_array_equal(outs[0], stream(mic, ref))
    assert (np.diff([over_db(mic, out, 1) for out in outs]) > 0).all()


def test_one_real_gain_serves_all_microphones():
    ref = speech(8)
    echo = overdriven(ref, noise_db=-140)
    mic = echo + talker_over(echo, 4)
    out = default(np.hstack([mic, -0.5 * mic]), ref)
    assert over_db(out[:, 0], out[:, 0] + 2 * out[:, 1], 4) > 25  # the rest is comfort noise


def test_does_nothing_once_the_playback_has_stopped():
    ref = np.concatenate([speech(5), np.zeros((6 * RATE, 1))])
    mic = overdriven(ref, noise_db=-45)
    mic += talker_over(mic, 6, ser_db=15)
    assert_array_equal(*(out[between(6)] for out in (default(mic, ref), stream(mic, ref))))
    assert over_db(mic, default(mic, ref) - mic, 6, 10.9) > 35


@pytest.mark.parametrize("noise_db", [-40, -55])
def test_the_background_keeps_its_level(noise_db):
    ref = speech(10)
    noise = devices.band_limit(white(10, level_db=noise_db)[:, 0], RATE, 100, 5000)[:, None]
    assert abs(over_db(noise, default(overdriven(ref, noise_db=-120) + noise, ref), 3)) < 2


@pytest.mark.parametrize(("mic_db", "ref_db"), [(-60, 0), (90, -60)])
def test_the_level_of_either_signal_does_not_matter(mic_db, ref_db):
    ref = speech(6)
    mic = overdriven(ref)
    mic += talker_over(mic, 3)
    usual = default(mic, ref)
    assert (
        over_db(usual, default(mic * gain(mic_db), ref * gain(ref_db)) / gain(mic_db) - usual) > 30
    )


def speaking(mic, ref):
    canceller, answers = Canceller(RATE), []
    for at in range(0, len(mic), 160):
        canceller.process(mic[at : at + 160], ref[at : at + 160])
        answers.append(canceller.speaking)
    return np.array(answers)


@pytest.mark.parametrize("playing", [True, False])
def test_hears_the_local_person_and_not_the_echo(playing):
    ref = speech(20)
    echo = overdriven(ref, noise_db=-65)
    talker = talker_over(echo, 12, 15)
    mic = (echo if playing else white(20, level_db=-65)) + talker
    heard_s = np.flatnonzero(speaking(mic, ref * playing)) / 100
    assert 12 < heard_s[0] < 12.35
    assert 14.5 < heard_s[-1] < 15.6


def test_a_linear_canceller_says_why_it_cannot_tell_who_speaks():
    with pytest.raises(EchofoldError, match="strength=0"):
        _ = Canceller(RATE, suppress=False).speaking


def test_the_shipped_weights_are_small_and_survive_a_round_trip(tmp_path):
    assert weights.SHIPPED.stat().st_size < 1_000_000
    weights.save(tmp_path / "w.safetensors", weights.read(weights.SHIPPED), {})
    ref = speech(2)
    mic = overdriven(ref)
    assert_allclose(
        default(mic, ref, weights=tmp_path / "w.safetensors"), default(mic, ref), atol=0
    )


@pytest.mark.parametrize(
    ("metadata", "damage", "message"),
    [
        ({}, {}, "does not hold the weights"),
        ({"format": "echofold-suppressor", "version": "2"}, {}, "version 2"),
        (
            {"format": "echofold-suppressor", "version": "1"},
            {"read.bias": np.zeros(3)},
            "read.bias",
        ),
    ],
)
def test_other_weights_are_refused_by_name(tmp_path, metadata, damage, message):
    path = tmp_path / "w.safetensors"
    safetensors.numpy.save_file(weights.read(weights.SHIPPED) | damage, path, metadata or None)
    with pytest.raises(EchofoldError, match=message):
        Canceller(RATE, weights=path)


def test_comfort_noise_ends_with_the_background():
    ref, noise = speech(6), white(6, level_db=-38)
    noise[4 * RATE :] = 0
    out = default(echo_of(ref) + noise, ref)
    assert over_db(white(6, level_db=-38), out, 4.08, 4.2) > 14


def test_the_background_is_lowered_under_a_talker():
    ref, noise = speech(10), white(10, level_db=-38)
    echo = echo_of(ref)
    talker = talker_over(echo, 5, ser_db=0)
    out = default(echo + noise + talker, ref)
    assert over_db(noise, out - talker, 5.5) > 1.5
    assert abs(over_db(talker, out, 5.5)) < 1
