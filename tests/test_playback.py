"""Playback that arrives apart from the microphone."""

import threading

import numpy as np
import pytest
import soxr
from numpy.testing import assert_array_equal
from support import RATE, echo_of, over_db, speech, white

from echofold import Canceller
from echofold.audio.resampler import Resampler
from echofold.echo.playback import CAPACITY_S
from echofold.scenes.rooms import LEAD_S, Room, hear

BLOCK = 320


def capture(canceller, mic):
    return np.concatenate(
        [canceller.capture(mic[at : at + BLOCK]) for at in range(0, len(mic), BLOCK)]
    )


def reply(canceller, words, delay_s, cut_s=None):
    """Queue `words` at once, and capture their echo and a pause. Returns it and what is left."""
    for burst in np.array_split(soxr.resample(words, RATE, canceller.ref_rate), 7):
        canceller.play(burst)
    heard = words[: cut_s and round(cut_s * RATE)]
    mic = hear(np.pad(heard[:, 0], (round(delay_s * RATE), 2 * RATE)), Room(0.25).response(RATE))
    mic = mic / 3 + white(len(mic) / RATE, level_db=-75)
    out = capture(canceller, mic[: len(heard)])
    if cut_s:
        canceller.interrupt()
    out = np.concatenate([out, capture(canceller, mic[len(heard) :])])
    return mic[: -canceller.latency], out[canceller.latency :]


@pytest.mark.parametrize("ref_rate", [16000, 24000, 22050])
def test_a_second_reply_is_cancelled_from_its_start(ref_rate):
    canceller = Canceller(RATE, ref_rate=ref_rate, suppress=False)
    reply(canceller, speech(6), 0.1)
    assert over_db(*reply(canceller, speech(3, start_s=8), 0.1), 0, 0.6) > 18
    assert canceller.stats.delay_ms == pytest.approx(100 + 1000 * LEAD_S, abs=0.2)


@pytest.mark.parametrize("delay_s", [0.02, 0.093, 0.1004, 0.12, 0.4])
def test_a_second_reply_at_another_offset_is_cancelled_within_a_second(delay_s):
    canceller = Canceller(RATE, ref_rate=24000, suppress=False)
    reply(canceller, speech(6), 0.1)
    assert (
        over_db(*reply(canceller, speech(3, start_s=8), delay_s), delay_s + 1, delay_s + 1.5) > 18
    )


def test_interrupt_drops_what_was_not_played():
    canceller = Canceller(RATE, ref_rate=24000, suppress=False)
    mic, out = reply(canceller, speech(20), 0.1, cut_s=5)
    assert over_db(mic, out, 4.5) > 20
    assert (canceller.stats.queued_s, canceller.stats.underruns) == (0, 0)
    assert over_db(*reply(canceller, speech(3, start_s=8), 0.1)) > 20


def test_pause_holds_the_queue_and_resume_skips():
    canceller = Canceller(RATE)
    canceller.play(white(3))
    canceller.pause()
    canceller.capture(white(1))
    assert canceller.stats.queued_s == 3
    canceller.resume(skip_s=0.5)
    canceller.capture(white(1))
    assert canceller.stats.queued_s == 1.5


def test_starvation_and_overflow_show():
    canceller = Canceller(8000)
    canceller.play(np.zeros(8000 * (CAPACITY_S + 2), np.int16))
    assert (canceller.stats.queued_s, canceller.stats.overflow_s) == (CAPACITY_S, 2)
    canceller.interrupt()
    canceller.play(np.zeros(100))
    states = []
    for _ in range(3):
        canceller.capture(np.zeros(80))
        states.append((canceller.stats.starved, canceller.stats.underruns))
    assert states == [(False, 0), (True, 1), (True, 1)]


def test_play_copies_its_block():
    ref = white(1).astype(np.float32)
    mic, canceller = echo_of(ref), Canceller(RATE)
    expected = Canceller(RATE).process(mic, ref)
    canceller.play(ref)
    ref[:] = 0
    assert_array_equal(canceller.capture(mic), expected)


def test_play_and_capture_on_two_threads_lose_nothing():
    ref = speech(6, rate=24000)
    mic = echo_of(speech(6))
    expected = Canceller(RATE, ref_rate=24000).process(mic, ref)
    canceller, out = Canceller(RATE, ref_rate=24000), []
    player = threading.Thread(target=lambda: [canceller.play(b) for b in np.array_split(ref, 3000)])
    player.start()
    for at in range(0, len(mic), 160):
        while canceller.stats.queued_s < 0.01 and player.is_alive():
            player.join(0.0001)
        out.append(canceller.capture(mic[at : at + 160]))
    player.join()
    assert_array_equal(np.concatenate(out), expected)


@pytest.mark.parametrize(
    ("rate", "to_rate"), [(24000, 16000), (16000, 44100), (48000, 8000), (44101, 16000)]
)
def test_resampler_delays_a_tone_as_it_says_and_stops_aliases(rate, to_rate):
    def tone(hertz, at_rate, late=0.0):
        return np.sin(2 * np.pi * hertz * (np.arange(at_rate) - late) / at_rate)[:, None]

    resampler = Resampler(rate, to_rate, 1)
    out = resampler.process(tone(3000, rate).astype(np.float32))[:to_rate]
    expected = tone(3000, to_rate, resampler.delay)
    assert over_db(expected, out - expected, 0.1) > 55
    assert resampler.delay < 0.0045 * to_rate
    if to_rate < rate:
        assert (
            over_db(expected, resampler.process(np.float32(tone(0.52 * to_rate, rate))), 0.1) > 55
        )
