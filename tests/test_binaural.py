"""Heads in spherical harmonics, their responses in a room, and the listener's scenes."""

import numpy as np
import pytest
import sofar
import soundfile
from manifold_support import ORDER, listening
from scipy import fft, special
from support import RATE, command, over_db, speech, white

from echofold import EchofoldError
from echofold.audio import responses
from echofold.scenes import binaural, listeners, shoebox
from echofold.scenes.binaural import Listening, Studio
from echofold.scenes.harmonics import (
    HarmonicHead,
    degrees_and_orders,
    harmonics,
    turn_weights,
    unit_vectors,
)
from echofold.scenes.head_files import load_head
from echofold.scores.paths import system_distance


def directions(count):
    rng = np.random.default_rng(0)
    return rng.uniform(-np.pi, np.pi, count), np.arcsin(rng.uniform(-1, 1, count))


def test_the_harmonics_are_scipys():
    azimuth, elevation = directions(50)
    n, m = (each[:, None] for each in degrees_and_orders(20))
    height = special.lpmv(abs(m), n, np.sin(elevation)) * (-1.0) ** m
    scale = (
        (2 * n + 1) * (2 - (m == 0)) * special.factorial(n - abs(m)) / special.factorial(n + abs(m))
    )
    plain = np.sqrt(scale) * height * np.where(m < 0, np.sin(-m * azimuth), np.cos(m * azimuth))
    np.testing.assert_allclose(harmonics(unit_vectors(azimuth, elevation), 20), plain, atol=1e-3)


def test_the_sphere_hears_the_left_sooner_and_louder_in_its_left_ear():
    left, right = HarmonicHead.sphere(RATE).responses(np.array([[0, 1, 0]]))[0]
    assert (np.argmax(right) - np.argmax(left)) / RATE == pytest.approx(0.00068, abs=0.0001)
    assert over_db(left, right) > 3


@pytest.mark.parametrize("yaw", [0.0, 0.7, -2.5])
def test_a_turned_head_hears_each_image_source_from_its_own_direction(yaw):
    room, offset_m = listening(), np.array([0.2, -0.1, 0.1])
    studio, place, size = room.studio, room.studio.centre + offset_m, room._size
    hertz, plain = fft.rfftfreq(size, 1 / RATE), []
    reflection = shoebox.reflection_for(studio.size_m, studio.rt60_s)
    for source in studio.sources:
        found = shoebox.images(studio.size_m, source, place, reflection=reflection, reach_m=10.97)
        total, axis = 0, (studio.centre - source) / np.linalg.norm(studio.centre - source)
        for at, gain, mirror in zip(*found[:3], strict=True):
            (x, y, z), metres = at - place, np.linalg.norm(at - place)
            way = unit_vectors(np.arctan2([y], x) - yaw, np.arcsin([z / metres]))
            beam = 0.1 + 0.9 * ((1 + (place - at) * mirror @ axis / metres) / 2) ** 2
            sent = (room._bands[0] + beam * room._bands[1]) * gain / metres
            travel = np.exp(-2j * np.pi * hertz * metres / 343)
            total = total + fft.rfft(room.head.responses(way)[0], size) * sent * travel
        plain.append(total)
    ours = np.tensordot(turn_weights(np.array([yaw]), ORDER), room.parts(offset_m), 1)[0]
    plain = fft.irfft(np.stack(plain, 1), size)[..., : room.taps]
    below_5_khz = (fft.rfft(each, size)[..., hertz < 5000] for each in (plain, ours))
    assert system_distance(*(np.c_[each.real, each.imag] for each in below_5_khz)) < -35


def test_the_loudspeakers_treble_is_weaker_behind_it():
    room = Listening(Studio((12, 9, 9), 0.01, 1, from_wall_m=3), HarmonicHead.sphere(RATE, 1), 256)
    ahead, behind = (np.abs(fft.rfft(room.parts([x, 0, 0])[0, 0, 0])) for x in (2, 4))
    assert over_db(ahead[64:96], behind[64:96]) > 12
    assert over_db(ahead[1:3], behind[1:3]) < 1


def write_head(path, rate=RATE, form="spherical", flat=False):
    azimuth, elevation = directions(200)
    elevation *= not flat
    sofa = sofar.Sofa("SimpleFreeFieldHRIR")
    sofa.Data_IR = HarmonicHead.sphere(rate, 4).responses(unit_vectors(azimuth, elevation))
    sofa.Data_SamplingRate = rate
    if form == "turned":  # the listener faces left, and every source has moved with it
        sofa.ListenerView, azimuth = [0, 1, 0], azimuth + np.pi / 2
    sofa.SourcePosition = np.c_[np.degrees(azimuth) % 360, np.degrees(elevation), np.full(200, 1.5)]
    if form == "cartesian":
        sofa.SourcePosition = 2 * unit_vectors(azimuth, elevation)
        sofa.SourcePosition_Type, sofa.SourcePosition_Units = "cartesian", "metre"
    sofar.write_sofa(path, sofa)
    return path


@pytest.mark.parametrize(
    ("rate", "form"), [(RATE, "spherical"), (RATE, "cartesian"), (RATE, "turned"), (48000, "")]
)
def test_a_sofa_file_gives_its_head_back(tmp_path, rate, form):
    ways = unit_vectors(*directions(7))
    heads = (
        HarmonicHead.sphere(RATE, 4),
        load_head(write_head(tmp_path / "a.sofa", rate, form), RATE, 4),
    )
    true, found = (fft.rfft(head.responses(ways))[..., :30] for head in heads)
    found *= np.linalg.norm(true) / np.linalg.norm(found)
    assert np.linalg.norm(found - true) < 0.02 * np.linalg.norm(true)


def test_what_is_no_head_is_refused(tmp_path):
    with pytest.raises(EchofoldError, match="above or below one plane"):
        load_head(write_head(tmp_path / "ring.sofa", flat=True), RATE)
    room = responses.Responses(np.ones((9, 2, 1, 8000)), RATE, np.zeros(9, int))
    responses.write(tmp_path / "room.sofa", room)
    with pytest.raises(EchofoldError, match="not a head in a free field"):
        load_head(tmp_path / "room.sofa", RATE)
    whole = write_head(tmp_path / "cut.sofa").read_bytes()
    for size in (0, 100, len(whole) // 2):
        (tmp_path / "cut.sofa").write_bytes(whole[:size])
        with pytest.raises(EchofoldError, match="cannot read"):
            load_head(tmp_path / "cut.sofa", RATE)


def test_impossible_rooms_are_refused():
    with pytest.raises(EchofoldError, match="do not fit"):
        Studio((5, 2, 3))
    with pytest.raises(EchofoldError, match="outside the room"):
        listening().parts(np.array([3, 0, 0]))
    with pytest.raises(EchofoldError, match="image sources"):
        binaural.Listening(Studio(), listening().head, 5 * RATE)


def test_the_papers_places_and_azimuths():
    places = listeners.training_places(637, 0)
    assert places.shape == (637, 3)
    assert np.linalg.norm(places, axis=1).min() >= 0.05
    np.testing.assert_allclose(np.ptp(places, axis=0), [0.6, 0.6, 0.3], atol=0.01)
    np.testing.assert_allclose(np.degrees(listeners.training_yaws(180)), np.arange(-179, 180, 2))


def test_each_sample_of_a_turning_head_has_its_own_responses():
    ref = white(0.2, 2).astype(np.float32)
    scene = listeners.listen(ref, listening().parts(np.zeros(3)), RATE, (-90, 90), 20, 0)
    for sample in (600, 1777, 3199):
        plain = np.einsum("mst,ts->m", scene.responses([sample])[0], ref[sample::-1][:512])
        np.testing.assert_allclose(scene.echo[sample], plain, atol=1e-6)
    assert over_db(scene.echo, scene.noise) == pytest.approx(20, abs=0.3)


def test_the_far_talker_moves_from_the_right_microphone_to_the_left():
    ref = listeners.far_end(speech(4)[:, 0], RATE, [listeners.FarPlace(d) for d in (-40, 40)])
    for (left, right), sign in zip((half.T for half in np.split(ref, 2)), (-1, 1), strict=True):
        lags = [np.dot(np.diff(left), np.roll(np.diff(right), -lag)) for lag in range(-3, 4)]
        assert np.sign(np.argmax(lags) - 3) == sign
        assert 0.7 < np.corrcoef(left, right)[0, 1] < 0.999


def test_the_commands_agree_on_the_truth(tmp_path):
    room = "--order", 3, "--rt60", 0.05, "--place", "0.1,0,0"
    command("simulate", "listener", *room, "--seconds", 1, "--yaw", "30,30", "-o", tmp_path)
    command(
        "simulate", "binaural", *room, "--taps", 1344, "--yaw", "0,30", "-o", tmp_path / "h.npz"
    )
    truth, alone = (responses.read(tmp_path / name) for name in ("truth.npz", "h.npz"))
    assert system_distance(truth.responses[-1], alone.responses[1]) < -80
    ref, echo = (soundfile.read(tmp_path / name)[0] for name in ("ref.wav", "echo.wav"))
    plain = sum(np.convolve(ref[:, j], alone.responses[1, 0, j])[:RATE] for j in range(2))
    assert over_db(plain, echo[:, 0] - plain) > 80
