"""What the linear stream copes with."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import (
    RATE,
    between,
    echo_of,
    linear,
    over_db,
    speech,
    stream,
    talker_over,
    through,
    white,
)

from echofold import Canceller, cancel
from echofold.audio.levels import gain
from echofold.scenes import devices, sounds
from echofold.scenes.rooms import LEAD_S, Room, hear


def switch(before, after, at_s):
    at = round(at_s * RATE)
    return np.concatenate([before[:at], after[at:]])


@pytest.mark.parametrize("delay_s", [0, 0.011, 0.16, 0.9, 1.5])
def test_finds_the_delay(delay_s):
    ref = speech(7)
    mic = echo_of(ref, delay_s=delay_s)
    canceller = linear(mic, ref)
    assert over_db(mic, through(canceller, mic, ref), 5) > (25 if delay_s else 20)
    assert canceller.stats.delay_ms == pytest.approx(1000 * (delay_s + LEAD_S), abs=0.2)


@pytest.mark.parametrize(
    ("before_s", "after_s"),
    [
        (0.1, 0.1003),
        (0.1, 0.09),
        (0.1, 0.12),
        (0.1, 0.16),
        (0.05, 1.2),
        (1.2, 0.05),
        (0.2, 0.001),
        (0.001, 0.2),
    ],
)
def test_follows_a_jump_in_the_delay(before_s, after_s):
    ref = speech(11)
    mic = switch(echo_of(ref, delay_s=before_s), echo_of(ref, delay_s=after_s), 7)
    canceller = linear(mic, ref)
    assert over_db(mic, through(canceller, mic, ref), 9) > 20
    assert canceller.stats.delay_ms == pytest.approx(1000 * (after_s + LEAD_S), abs=0.3)


@pytest.mark.parametrize("dropped", ["mic", "ref"])
def test_follows_dropped_blocks(dropped):
    ref = speech(11)
    audio = {"ref": ref, "mic": echo_of(ref, delay_s=0.1)}
    audio[dropped] = np.delete(audio[dropped], between(6, 6.02), axis=0)
    mic, ref = (audio[name][: 10 * RATE] for name in ("mic", "ref"))
    assert over_db(mic, stream(mic, ref), 7) > 28


def test_follows_a_new_delay_and_a_new_path_at_once():
    ref = speech(12)
    mic = switch(echo_of(ref, delay_s=0.05), echo_of(ref, delay_s=0.2, seed=5), 6)
    assert over_db(mic, stream(mic, ref), 8) > 20


@pytest.mark.parametrize("samples", [-30, 30])
def test_a_new_path_between_two_frames_is_cancelled_as_well_in_the_end(samples):
    ref = speech(120)
    after = echo_of(ref, delay_s=0.1 + samples / RATE, seed=5, noise_db=-85)
    mic = switch(echo_of(ref, delay_s=0.1), after, 6)
    canceller = linear(mic, ref)
    out = through(canceller, mic, ref)
    assert over_db(mic, out, 100) > over_db(after, stream(after, ref), 100) - 1.5
    assert canceller.stats.delay_ms == pytest.approx(1000 * (0.1 + LEAD_S) + samples / 16, abs=0.05)


@pytest.mark.parametrize("ppm", [-300, -40, 300])
def test_compensates_drift(ppm):
    ref = speech(14)
    mic = echo_of(devices.drift(ref[:, 0], RATE, ppm)[:, None])
    canceller = linear(mic, ref)
    assert over_db(mic, through(canceller, mic, ref), 8) > 30
    assert canceller.stats.drift_ppm == pytest.approx(ppm, abs=5)


def test_follows_drift_past_the_search_range_and_a_jump_there():
    ref = white(720)
    played = devices.drift(ref[:, 0], RATE, 300)[:, None]
    mic = echo_of(played, delay_s=1.5, rt60_s=0.1)
    mic = switch(mic, devices.delay(mic, 800), 712)
    canceller = linear(mic, ref)
    out = through(canceller, mic, ref)
    assert min(over_db(mic, out, 700, 712), over_db(mic, out, 714, 719)) > 30
    assert canceller.stats.delay_ms == pytest.approx(1500 + 216 + 50 + 2, abs=2)


def test_keeps_the_talker_and_the_phase_between_microphones():
    ref = speech(12)
    echo = echo_of(ref, mics=3)
    talker = talker_over(echo, 7)
    out = stream(echo + talker, ref)
    assert min(over_db(talker[:, m], (out - talker)[:, m], 7) for m in range(3)) > 20
    assert over_db(talker[:, 0], talker[:, 0] - talker[:, 1], 7) < 5  # the channels do differ


def test_converges_in_double_talk_from_the_start():
    ref = speech(12)
    echo = echo_of(ref)
    talker = talker_over(echo, 0, ser_db=0)
    assert over_db(talker, stream(echo + talker, ref) - talker, 8) > 14


@pytest.mark.parametrize("change", ["moved", "louder", "quieter", "treble"])
def test_recovers_from_a_changed_path(change):
    ref = speech(11)
    before, other = echo_of(ref), echo_of(ref, seed=5)
    treble = devices.band_limit(other[:, 0], RATE, 4000, RATE)[:, None]
    after = {
        "moved": other,
        "louder": before * 3,
        "quieter": before / 3,
        "treble": before + 3 * treble,
    }
    mic = switch(before, after[change], 6)
    assert over_db(mic, stream(mic, ref), 8) > 20


@pytest.mark.parametrize("second", [1, -1, 0, "delayed"])
def test_copes_with_correlated_loudspeakers(second):
    left = speech(8)
    ref = np.hstack([left, devices.delay(left, 9) if second == "delayed" else second * left])
    mic = echo_of(ref, mics=2)
    assert over_db(mic, stream(mic, ref), 5) > 28


def test_cancels_music():
    ref = sounds.music(np.random.default_rng(1), 10 * RATE, RATE)[:, None] / 10
    mic = echo_of(ref)
    assert over_db(mic, stream(mic, ref), 5) > 25


def test_a_longer_tail_cancels_a_later_reflection():
    ref = white(8)
    mic = echo_of(ref) + 0.3 * echo_of(ref, delay_s=0.45, rt60_s=0.1)
    short, long = (over_db(mic, stream(mic, ref, tail_s=tail_s), 7) for tail_s in (0.25, 0.6))
    assert short < 13
    assert long > 22


def test_a_long_tail_does_not_learn_a_talker_who_never_stops():
    ref = speech(15)
    talker = talker_over(echo := echo_of(ref), 0, ser_db=0)
    assert over_db(talker, stream(echo + talker, ref, tail_s=0.6) - talker, 5) > 13


def test_a_recording_is_rehearsed_for_longer_under_a_talker():
    ref = speech(15)
    talker = talker_over(echo := echo_of(ref), 0, ser_db=0)
    assert over_db(talker, cancel(echo + talker, ref, RATE, suppress=False) - talker, 0, 5) > 27


@pytest.mark.parametrize("pause", ["silent", "hiss", "muted"])
def test_keeps_the_path_through_minutes_without_echo(pause):
    words, quiet = speech(8), white(180, seed=3, level_db=-85) * (pause == "hiss")
    ref = np.concatenate([words, speech(180) if pause == "muted" else quiet, speech(2, start_s=8)])
    mic = echo_of(ref) * gain(-10)
    talker = talker_over(mic, 20, 170, ser_db=50) * (pause != "muted")
    mic += talker
    if pause == "muted":
        mic[between(8, 188)] = 0
    out = stream(mic, ref)
    assert over_db(mic, out, 188.1, 189) > 25
    assert np.abs(out - talker)[between(30, 160)].max() < 1e-3


def test_lets_go_when_headphones_go_on_and_remembers_when_they_come_off():
    ref = speech(34)
    mic = echo_of(ref)
    talker = talker_over(mic, 8, 30, ser_db=0)
    mic[between(8, 30)] = (talker + white(34, level_db=-75))[between(8, 30)]
    out = stream(mic, ref)
    assert over_db(mic, out - mic, 9, 30) > 35
    assert over_db(mic, out - mic, 27, 29.9) > 100
    assert over_db(mic, out, 30.6, 32) > 25


@pytest.mark.parametrize(
    ("mic_db", "ref_db"), [(-80, 0), (0, -80), (-60, 90), (90, -60), (180, 180)]
)
def test_the_level_of_either_signal_does_not_matter(mic_db, ref_db):
    ref = speech(5)
    mic = echo_of(ref)
    mic += talker_over(mic, 3)
    usual = stream(mic, ref)
    scaled = stream(mic * gain(mic_db), ref * gain(ref_db)) / gain(mic_db)
    assert over_db(usual, scaled - usual) > 45


def test_a_dc_offset_does_not_matter():
    ref = speech(5)
    mic = echo_of(ref)
    assert over_db(mic, stream(mic + 0.1, ref - 0.2) - stream(mic, ref), 1, 4.9) > 55


@pytest.mark.parametrize("suppress", [False, True])
@pytest.mark.parametrize("playback", ["silent", "faint", "speech", "music"])
def test_without_an_echo_the_microphone_passes_untouched(playback, suppress):
    mic = speech(20, "john").astype(np.float32)
    ref = {
        "silent": np.zeros_like(mic),
        "faint": white(20, level_db=-80),
        "speech": speech(20, "cori"),
        "music": sounds.music(np.random.default_rng(0), len(mic), RATE)[:, None],
    }[playback]
    assert_array_equal(through(Canceller(RATE, suppress=suppress), mic, ref), mic)


def test_mains_hum_in_both_signals_is_no_echo():
    hum = 0.01 * np.sin(2 * np.pi * np.outer(np.arange(10 * RATE) / RATE, [50, 100, 150])).sum(1)
    # Each has its own noise: with none, the pauses would be an exact copy, which is an echo.
    mic = np.float32(speech(10, "john") + hum[:, None] + white(10, level_db=-70))
    assert_array_equal(stream(mic, hum[:, None] + white(10, seed=1, level_db=-90)), mic)


def test_two_clicks_that_coincide_are_no_echo():
    mic, ref = speech(4, "john") / 5, speech(4, "cori") / 5
    mic[2000], ref[1000] = 0.9, 0.9
    assert_array_equal(stream(np.float32(mic), ref), np.float32(mic))


@pytest.mark.parametrize("drive_db", [20, 35, 60])
def test_a_clipped_microphone_never_comes_out_louder(drive_db):
    ref = speech(8)
    mic = np.clip(echo_of(ref) * gain(drive_db), -1, 1)
    out = stream(mic, ref)
    assert min(over_db(mic, out, t, t + 0.25) for t in np.arange(0, 7.8, 0.25)) > -0.1


def test_a_dead_microphone_stays_silent_and_does_not_hold_the_others_back():
    ref = speech(6)
    mic = np.hstack([np.zeros_like(ref), echo_of(ref)])
    out = stream(mic, ref)
    assert not out[:, 0].any()
    assert over_db(mic, out, 4) > 28


@pytest.mark.parametrize("suppress", [False, True])
@pytest.mark.parametrize("kind", ["tone", "clicks", "square", "steps"])
def test_odd_signals_stay_finite_and_no_louder(kind, suppress):
    time_s = np.arange(40 * RATE) / RATE
    odd = {
        "tone": np.sin(2 * np.pi * 1000 * time_s),
        "clicks": np.arange(len(time_s)) % 5000 == 0,
        "square": np.sign(np.sin(2 * np.pi * 125 * time_s)),
        "steps": white(40)[:, 0] * gain(-160) ** (time_s.astype(int) % 2),
    }[kind]
    ref = np.concatenate([speech(3), 0.3 * odd[:, None], speech(5)])
    mic = hear(ref[:, 0], Room(seed=3).response(RATE))
    out = through(Canceller(RATE, suppress=suppress), mic, ref)
    assert over_db(mic, out, 3, 43) > 3
    assert over_db(mic, out, 46) > 15
