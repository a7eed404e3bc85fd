import json

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose
from support import RATE, command, over_db, random_paths, through_paths, white

import echofold
from echofold import Crosstalk, EchofoldError
from echofold.audio import responses
from echofold.audio.responses import Responses
from echofold.audio.tracks import Track
from echofold.paths.crosstalk import render, separation


def left_only(seconds):
    return white(seconds, 2, level_db=-40) * [1, 0]


@pytest.mark.parametrize("speakers", [2, 3])
def test_filters_from_identified_paths_separate_the_ears(speakers):
    paths, ref = random_paths(2, speakers, 500), white(4, speakers)
    track = echofold.identify(through_paths(ref, paths, -40), ref, RATE, taps=500)
    crosstalk = Crosstalk(track.responses[-1], RATE)
    ears = through_paths(crosstalk.process(left_only(2)), paths, -200)
    hertz, apart_db = separation(paths, crosstalk.filters, RATE)
    assert apart_db[:, (hertz > 280) & (hertz < 6500)].min() > 15
    assert over_db(ears[:, 0], ears[:, 1], 1) > 15


def test_separation_is_each_channel_at_its_own_ear_over_the_other():
    paths = np.array([[[1.0], [0.01]], [[0.1], [1.0]]])
    hertz, apart_db = separation(paths, np.eye(2)[..., None] * np.eye(4000)[0], RATE)
    assert_allclose(hertz[[0, -1]], [99.2, 6350], rtol=1e-3)
    assert_allclose(apart_db, np.repeat([[20], [40]], len(hertz), 1), atol=1e-6)


def test_an_update_fades_linearly_however_the_audio_is_cut():
    one, other, audio = random_paths(2, 2, 100), random_paths(2, 2, 100, seed=1), white(1, 2)
    old, new, fading = (Crosstalk(one, RATE) for _ in range(3))
    new.update(other, 0)
    out = [fading.process(audio[:4000])]
    fading.update(other, 0.25)
    out += map(fading.process, np.split(audio[4000:], [1, 700, 701, 5000]))
    share = np.clip(np.arange(RATE) / 4000 - 1, 0, 1)[:, None]
    expected = (1 - share) * old.process(audio) + share * new.process(audio)
    assert_allclose(np.concatenate(out), expected, atol=1e-5)


def test_rendering_follows_the_paths_and_stays_in_step():
    one, other = random_paths(2, 2, 200), random_paths(2, 2, 200, seed=1)
    found = Responses(
        np.array([0 * one, one, one, other]), RATE, np.zeros(4, int), np.array([0.1, 0.5, 1, 1.1])
    )
    audio = np.float32(left_only(2))
    played = np.concatenate(
        list(render(Crosstalk(other, RATE), found, Track.of_array(audio, RATE)))
    )
    for paths, span in ((one, (0.05, 1)), (other, (1.2, 1.9))):
        ears = through_paths(played, paths, -200)
        assert over_db(ears[:, 0], ears[:, 1], *span) > 15
        part = slice(*(round(time_s * RATE) for time_s in span))
        assert np.corrcoef(np.roll(audio[:, 0], 12)[part], ears[part, 0])[0, 1] > 0.9


def test_paths_to_other_than_two_ears_are_refused():
    with pytest.raises(EchofoldError, match=r"two ears .* not \(1, 2, 50\)"):
        Crosstalk(random_paths(1, 2, 50), RATE)


def test_the_command_filters_without_clipping_and_reports(tmp_path):
    paths = random_paths(2, 2, 200)
    responses.write(tmp_path / "paths.wav", Responses(paths[None], RATE, np.array([40])))
    soundfile.write(tmp_path / "binaural.wav", left_only(1) * 22, RATE)
    outputs = "-o", "out.wav", "--filters", "filters.npz", "--plot", "apart.svg", "--json"
    done = command("crosstalk", "paths.wav", "binaural.wav", *outputs, cwd=tmp_path)
    assert "so that it does not clip" in done.stderr
    assert np.median(json.loads(done.stdout)["left_db"]) > 20
    ears = through_paths(soundfile.read(tmp_path / "out.wav")[0], paths, -200)
    assert len(ears) == RATE and over_db(ears[:, 0], ears[:, 1], 0.1) > 15
    assert responses.read(tmp_path / "filters.npz").responses.shape[:3] == (1, 2, 2)
