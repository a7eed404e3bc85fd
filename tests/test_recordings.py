"""`cancel`, which sees the whole recording."""

import tracemalloc

import numpy as np
import pytest
import soxr
from numpy.testing import assert_array_equal
from support import RATE, between, echo_of, over_db, pcm, speech, stream, talker_over, white

from echofold import EchofoldError, cancel
from echofold.audio.tracks import Track
from echofold.echo.job import Job
from echofold.echo.options import Options
from echofold.scenes import devices

PLAYBACK = np.concatenate([speech(24), speech(25, "cori")])


def run(mic, ref):
    tracks = (Track.of_array(audio.astype(np.float32), RATE) for audio in (mic, ref))
    job = Job(*tracks, Options(RATE, 1, 1, RATE, suppress=False))
    return np.concatenate(list(job.blocks())), job.summary


def test_has_no_cold_start():
    ref = speech(8)
    echo = echo_of(ref)
    talker = talker_over(echo, 0, 2)
    whole, streamed = cancel(echo + talker, ref, RATE, suppress=False), stream(echo + talker, ref)
    assert over_db(talker, whole - talker, 0, 2) > max(
        over_db(talker, streamed - talker, 0, 2) + 8, 15
    )


@pytest.mark.parametrize("early_s", [-60, -7.3, -0.05, 0.4, 3, 60])
def test_lines_up_tracks_that_start_apart(early_s):
    """`early_s` is how long the microphone ran before the reference started."""
    ref, lead = speech(10), speech(abs(early_s), "cori", start_s=3)
    if early_s > 0:
        mic = echo_of(ref)
        mic, first_s = np.concatenate([lead / 5, mic]), early_s
    else:
        ref = np.concatenate([lead, ref])
        mic, first_s = echo_of(ref)[len(lead) :], 0
    out, summary = run(mic, ref)
    assert over_db(mic, out, first_s + 0.05) > 28
    assert summary.delay_ms == pytest.approx(1000 * early_s + 32, abs=1)
    if early_s > 1:
        assert over_db(mic, out - mic, 0, early_s - 0.1) > 40


@pytest.mark.parametrize("gaps_s", [(0.3, 5.0, 1.2), (75.0, 0.05, 2.0)])
def test_lines_up_again_where_the_recorder_left_out_silence(gaps_s):
    replies = np.split(PLAYBACK[: 18 * RATE], [6 * RATE, 9 * RATE, 14 * RATE])
    pauses = [np.zeros((round(gap_s * RATE) + 1, 1)) for gap_s in (*gaps_s, 0.5)]
    mic = echo_of(
        np.concatenate([part for pair in zip(replies, pauses, strict=True) for part in pair])
    )
    out, summary = run(mic, np.concatenate(replies))
    assert over_db(mic, out) > 22
    assert summary.realignments == 3


@pytest.mark.parametrize("ppm", [-200, -120, 150])
def test_finds_each_gap_under_drift_up_to_a_short_last_reply(ppm):
    replies = np.split(PLAYBACK[: round(9.9 * RATE)], [round(s * RATE) for s in (3.9, 6.5, 9)])
    played = np.concatenate([np.pad(part[:, 0], (RATE // 2, 0)) for part in replies])
    mic = echo_of(devices.drift(played, RATE, ppm)[:, None])
    out, summary = run(mic, np.concatenate(replies))
    assert summary.realignments == 3
    assert over_db(mic, out) > 18


def test_lines_up_again_where_the_microphone_lost_seconds():
    ref = PLAYBACK[: 24 * RATE]
    mic = np.delete(echo_of(ref), between(9, 13.5), axis=0)
    assert over_db(mic, run(mic, ref)[0]) > 22


def test_keeps_up_with_drift_that_takes_the_echo_ahead_of_the_reference():
    ref = white(480)
    mic = echo_of(devices.drift(ref[:, 0], RATE, -300)[:, None], delay_s=0, rt60_s=0.1)
    out, summary = run(mic, ref)
    assert min(over_db(mic, out, t, t + 5) for t in range(0, 475, 5)) > 25
    assert (summary.realignments, round(summary.drift_ppm)) == (0, -300)


def test_rounding_noise_before_the_start_is_not_learned_from():
    ref = white(3)
    mic = echo_of(devices.drift(ref[:, 0], RATE, -300)[:, None], delay_s=0)
    outs = [run(mic * scale, ref * scale)[0] for scale in (1, 1 + 3e-7)]
    assert over_db(mic, outs[0] - outs[1]) > 60
    assert over_db(mic, outs[0], 0, 0.2) > 15


@pytest.mark.parametrize("name", ["john", "cori"])
def test_offsets_in_the_silence_before_a_late_echo_are_not_taken_for_it(name):
    ref = speech(8, name, start_s=0.5) + 1e-4
    mic = echo_of(ref, delay_s=0.9) + 2e-3 * np.exp(-np.arange(len(ref)) / RATE)[:, None]
    out, summary = run(mic, ref)
    assert summary.delay_ms == pytest.approx(902, abs=1)
    assert over_db(mic, out, 1) > 25


def test_a_talker_whom_the_far_end_echoes_back_is_kept():
    far = PLAYBACK[: 20 * RATE].copy()
    far[between(7, 13)] = 0
    talker = np.zeros_like(far)
    talker[between(7.2, 12.4)] = speech(5.2, "john") / 3
    ref = far + 0.1 * devices.delay(talker, round(0.4 * RATE))
    out, summary = run(echo_of(ref) + talker, ref)
    assert over_db(talker, out - talker, 7, 13) > 25
    assert summary.realignments == 0


@pytest.mark.parametrize(("rate", "ref_rate"), [(16000, 44100), (44100, 16000), (48000, 192000)])
def test_rates_lengths_and_channels_may_differ(rate, ref_rate):
    played = speech(8, rate=rate)
    mic = pcm(echo_of(played, rate, mics=2)[: 7 * rate])
    out = cancel(
        mic, soxr.resample(played[:, 0], rate, ref_rate), rate, ref_rate=ref_rate, suppress=False
    )
    assert (out.shape, out.dtype) == (mic.shape, np.int16)
    assert over_db(mic, out) > 25


@pytest.mark.parametrize(
    ("samples", "ref_samples"), [(0, 0), (1, 1), (300, 0), (300, 90000), (200000, 200000)]
)
def test_without_an_echo_the_recording_comes_back_as_it_was(samples, ref_samples):
    mic = pcm(speech(13, "john")[:samples, 0])
    assert_array_equal(cancel(mic, PLAYBACK[:ref_samples], RATE), mic)


def test_a_dc_offset_does_not_matter():
    ref = speech(6)
    mic = echo_of(ref)
    assert over_db(mic, cancel(mic + 0.2, ref - 0.1, RATE, suppress=False)) > 28


def test_bad_audio_is_named():
    good = np.zeros((70000, 2))
    with pytest.raises(EchofoldError, match="transposed"):
        cancel(good.T, good, RATE)
    bad = good.copy()
    bad[65000, 1] = np.nan
    with pytest.raises(EchofoldError, match="ref holds nan at sample 65000"):
        cancel(good, bad, RATE)


def test_memory_is_flat_with_length():
    ref = white(10).astype(np.float32)
    mic = echo_of(np.tile(ref, (2, 1)))[len(ref) :].astype(np.float32)

    def peak_bytes(repeats):
        tracemalloc.start()
        tracks = [Track.of_blocks([audio] * repeats, 1, RATE) for audio in (mic, ref)]
        assert sum(map(len, Job(*tracks, Options(RATE, 1, 1, RATE)).blocks())) == repeats * len(mic)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak_bytes(1)
    assert peak_bytes(120) < 1.2 * peak_bytes(30)
