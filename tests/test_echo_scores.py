import json

import numpy as np
import pesq
import pystoi
import pytest
import soundfile
import soxr
from numpy.testing import assert_allclose
from support import RATE, command, speech, white

from echofold import EchofoldError
from echofold.scores import echo as scores
from echofold.scores.paths import system_distance


def test_erle_is_the_mean_ratio_of_smoothed_powers():
    echo = white(2, 2)
    left = echo * np.linspace(1, 0.01, len(echo))[:, None] * [1, 0.3]
    keep, powers, plain = np.exp(-1 / (0.15 * RATE)), 0, []
    for pair in np.stack([echo, left], 1):
        powers = keep * powers + (1 - keep) * pair**2
        plain.append(10 * np.log10(np.mean(powers[0] / powers[1])))
    curve = scores.erle_curve(echo, echo - left, RATE)
    assert_allclose(curve.erle_db, plain[63::64], atol=0.01)
    assert curve.times_s[-1] == 2


def test_erle_counts_only_the_frames_with_echo():
    echo = np.concatenate([white(1), white(4) * 1e-3])
    estimate = np.concatenate([0.9 * echo[:RATE], white(4, seed=1)])
    assert scores.erle(echo, estimate, RATE) == pytest.approx(20, abs=1e-3)


def test_system_distance_averages_each_path_relative_to_itself():
    true = np.array([[[3.0, 4, 0], [0, 0, 0.1]]])
    estimates = np.array([[[[3.0, 3], [0, 0]]], [[[0.0, 0], [0, 0]]]])
    assert_allclose(
        system_distance(true, estimates), [10 * np.log10((1 / 25 + 1) / 2), 0], atol=1e-9
    )


def test_channel_scores_are_the_libraries_own():
    talker = np.float32(speech(4)[:, [0, 0]])
    out = talker + np.float32(white(4, 2) * [0.01, 0.3])
    pairs = list(zip(talker.T, out.T, strict=True))
    assert_allclose(scores.pesq(talker, out, RATE), [pesq.pesq(RATE, *p) for p in pairs], atol=0.01)
    assert_allclose(scores.stoi(talker, out, RATE), [pystoi.stoi(*p, RATE) for p in pairs])
    assert_allclose(scores.utterance_erle(out, out * [0.1, 1]), [20, 0], atol=1e-5)
    assert_allclose(scores.sdr(talker, talker * [0.9, 0.5]), [20, 6.0206], atol=1e-4)


def test_a_silent_talker_gives_no_figure_and_other_shapes_are_refused():
    assert np.isnan(scores.pesq(np.zeros(RATE), white(1), RATE)).all()
    with pytest.raises(EchofoldError, match="16000 and 8000 samples"):
        scores.stoi(white(1), white(0.5), RATE)


def test_the_command_scores_a_file_and_a_folder(tmp_path):
    talker, echo = 0.5 * speech(3), 0.5 * speech(3, "john")
    (tmp_path / "out").mkdir()
    for name in "ab":
        for part, audio in (("mic", talker + echo), ("talker", talker), ("echo", echo)):
            soundfile.write(tmp_path / f"{name}_{part}.wav", audio, RATE, "FLOAT")
    soundfile.write(tmp_path / "out/a.FLAC", soxr.resample(talker + 0.1 * echo, RATE, 48000), 48000)
    truth = "--talker", "a_talker.wav", "--echo", "a_echo.wav"
    one = json.loads(
        command("score", "audio", "a_mic.wav", "out/a.FLAC", *truth, "--json", cwd=tmp_path).stdout
    )
    assert one["erle_db"] == pytest.approx(20, abs=0.2)
    assert 1.5 < one["pesq"][0] < 4 and 0.9 < one["stoi"][0] < 1

    done = command("score", "audio", ".", "out", "--jobs", 1, cwd=tmp_path)
    assert done.returncode == 1 and "b: " in done.stderr and "holds no output" in done.stderr
    header, row = done.stdout.splitlines()
    assert header.split()[-4:] == ["SDR", "PESQ", "STOI", "ERLE"]
    assert row.split()[0] == "a" and row.split()[-1] == f"{one['erle_db']:.2f}"
