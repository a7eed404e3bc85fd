"""The default canceller, started from what is known of its device."""

import dataclasses

import numpy as np
import pytest
import soundfile
import soxr
from support import (
    RATE,
    command,
    echo_of,
    linear,
    over_db,
    random_paths,
    speech,
    stream,
    talker_over,
    through,
    white,
)

import echofold
from echofold import Canceller, EchofoldError
from echofold.audio.stft import new_stft
from echofold.compiled import lanes
from echofold.filters import history
from echofold.scores.paths import system_distance


def prior_of(mic, ref):
    canceller = linear(mic, ref)
    canceller.process(mic, ref)
    return canceller.prior()


@pytest.fixture(scope="module")
def prior():
    return prior_of(echo_of(speech(8, "cori"), mics=2), speech(8, "cori"))


def first_second(prior, gain=1.0, **room):
    """The ERLE under a talker who is as loud as the echo from the start."""
    ref = speech(2, start_s=0.3)
    echo = gain * echo_of(ref, mics=2, **room)
    talker = talker_over(echo, 0, ser_db=0)
    return over_db(echo, stream(echo + talker, ref, prior=prior) - talker, 0, 1)


@pytest.mark.parametrize(("later", "speakers"), [(256, 1), (100, 3)])
def test_weights_fitted_to_responses_give_them_back(later, speakers):
    paths, stft = random_paths(2, speakers, 900), new_stft(RATE, 1)
    weights = np.moveaxis(lanes.pack(history.fitted(stft, paths, later, 14 * speakers)), -1, 0)
    found = history.responses(stft, weights, speakers, 1500)
    assert system_distance(np.pad(paths, ((0, 0), (0, 0), (later, 0))), found) < -35


@pytest.mark.parametrize("gain", [1, 0.3, 2])
def test_a_prior_cancels_the_first_second_of_double_talk_at_any_volume(prior, gain):
    assert first_second(prior, gain) > first_second(None, gain) + 8


def test_a_prior_helps_at_another_delay_or_with_none_known(prior):
    cold = first_second(None, delay_s=0.2)
    assert first_second(prior, delay_s=0.2) > cold + 3
    assert first_second(dataclasses.replace(prior, delay_s=None), delay_s=0.2) > cold + 3


def test_a_prior_of_another_room_costs_little(prior):
    ref = speech(6)
    mic = echo_of(ref, mics=2, seed=5)
    assert over_db(mic, stream(mic, ref, prior=prior), 4) > over_db(mic, stream(mic, ref), 4) - 2


def test_with_headphones_a_prior_changes_nothing(prior):
    mic = speech(6, "john")[:, [0, 0]] * [1, 0.5]
    assert over_db(mic, through(Canceller(RATE, 2, prior=prior), mic, speech(6)) - mic) > 100


def test_a_prior_expects_the_delay_of_a_resampled_reference(prior):
    ref = white(0.06)
    canceller = Canceller(RATE, 2, ref_rate=48000, prior=prior)
    canceller.process(
        echo_of(white(1), mics=2)[: len(ref)], soxr.resample(white(1), RATE, 48000)[: 3 * len(ref)]
    )
    assert canceller.stats.delay_ms == pytest.approx(32.2, abs=0.5)


def test_a_prior_that_does_not_fit_or_does_not_exist_is_refused(prior):
    with pytest.raises(EchofoldError, match=r"mics=2 and speakers=1 at 16000 Hz, but .* mics=1"):
        Canceller(RATE, prior=prior)
    with pytest.raises(EchofoldError, match="no echo has been found"):
        Canceller(RATE).prior()


def test_priors_come_from_the_command_and_from_identified_paths(tmp_path):
    ref = speech(8, "cori")
    mic = echo_of(ref, mics=2)
    for name, audio in (("mic", mic), ("ref", ref)):
        soundfile.write(tmp_path / f"{name}.wav", audio, RATE)
    files = "mic.wav", "ref.wav", "-o", "out.wav"
    assert not command(
        "cancel", *files, "--save-prior", "device.safetensors", cwd=tmp_path
    ).returncode
    assert not command("cancel", *files, "--prior", "device.safetensors", cwd=tmp_path).returncode
    learned = echofold.learn_prior(
        [echofold.identify(mic, ref, RATE, method="kalman", taps=4000)], RATE
    )
    for made in (tmp_path / "device.safetensors", learned):
        assert first_second(made) > first_second(None) + 8
