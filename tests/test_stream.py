"""The stream's contract: shapes, types, latency, block sizes and errors."""

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support import RATE, echo_of, linear, over_db, pcm, speech, stream, talker_over, white

from echofold import Canceller, EchofoldError
from echofold.audio.blocks import like
from echofold.echo import engine

RATES = [8000, 11025, 12345, 16000, 22050, 32000, 44100, 48000, 96000]


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("suppress", [False, True])
def test_with_no_playback_the_output_is_the_microphone_exactly_latency_late(rate, suppress):
    mic = white(0.5, 2, rate).astype(np.float32)
    canceller = Canceller(rate, mics=2, suppress=suppress)
    out = canceller.process(mic, np.zeros(len(mic)))
    assert canceller.latency < 0.02 * rate
    assert_array_equal(out[canceller.latency :], mic[: -canceller.latency])
    assert not out[: canceller.latency].any()


@pytest.mark.parametrize("rate", RATES)
def test_cancels_at_every_rate(rate):
    ref = white(4, rate=rate)
    mic = echo_of(ref, rate)
    assert over_db(mic, stream(mic, ref, rate), 3, rate=rate) > 30


@pytest.mark.parametrize(("mics", "speakers"), [(2, 1), (1, 3), (5, 2), (16, 8)])
def test_cancels_in_every_channel(mics, speakers):
    ref = white(3 + speakers, speakers)
    mic = echo_of(ref, mics=mics, rt60_s=0.15)
    out = stream(mic, ref)
    assert min(over_db(mic[:, m], out[:, m], 2 + speakers) for m in range(mics)) > 20


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    rate=st.sampled_from([8000, 16000, 44100]),
    ref_rate=st.sampled_from([None, 24000]),
    mics=st.integers(1, 3),
    speakers=st.integers(1, 2),
    suppress=st.booleans(),
    sizes=st.lists(st.sampled_from([0, 1, 7, 128, 160, 441, 5000]), max_size=5),
)
def test_output_does_not_depend_on_the_block_sizes(rate, ref_rate, mics, speakers, suppress, sizes):
    ref = white(1.5, speakers, rate)
    mic = echo_of(ref, rate, mics)
    ref = soxr.resample(ref, rate, ref_rate or rate)
    whole, cut = (Canceller(rate, mics, speakers, ref_rate, suppress=suppress) for _ in range(2))
    edges = np.cumsum(np.resize([*sizes, 333], len(mic) // 40))
    edges = edges[edges < len(mic)]
    blocks = zip(np.split(mic, edges), np.split(ref, edges * cut.ref_rate // rate), strict=True)
    out = np.concatenate([cut.process(*pair) for pair in blocks])
    assert whole.stats.locked is False
    assert_array_equal(out, whole.process(mic, ref))
    assert whole.stats.locked


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.int32])
def test_shape_and_type_come_back(dtype):
    ref = speech(4)[:, 0]
    mic = echo_of(ref[:, None])[:, 0]
    scale = np.iinfo(dtype).max if np.issubdtype(dtype, np.integer) else 1
    out = Canceller(RATE, suppress=False).process((mic * scale).astype(dtype), pcm(ref))
    assert (out.shape, out.dtype) == (mic.shape, dtype)
    assert 25 < over_db(mic, out / scale, 3) < 50


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_integers_stop_at_full_scale_and_do_not_wrap(dtype):
    limits = np.iinfo(dtype)
    low, high = like(np.zeros(2, dtype), np.float32([[-1.5], [1.5]]))
    assert (low, high) == (limits.min, pytest.approx(limits.max, rel=1e-7))


def test_memory_layout_does_not_matter():
    ref = white(1, 2).astype(np.float32)
    mic = echo_of(ref, mics=2).astype(np.float32)
    awkward = np.asfortranarray(mic), np.repeat(ref, 2, axis=1)[:, ::2]
    awkward[0].flags.writeable = False
    assert_array_equal(stream(*awkward), stream(mic, ref))


@pytest.mark.parametrize(
    ("mic", "ref", "message"),
    [
        (np.full((160, 2), np.nan), np.zeros(160), "mic holds nan at sample 0"),
        (np.zeros((160, 2)), np.r_[np.zeros(159), np.inf], "ref holds inf at sample 159"),
        (np.full((100, 2), np.nan), np.zeros(160), "mic holds nan"),
        (np.zeros((2, 160)), np.zeros(160), "mics=2; .* transposed"),
        (
            np.zeros((160, 2)),
            np.zeros((160, 3)),
            "ref has 3 channels, but this Canceller was made with speakers=1",
        ),
        (np.zeros((160, 2, 1)), np.zeros(160), r"\(160, 2, 1\)"),
        (np.zeros((160, 2), np.uint8), np.zeros(160), "not uint8"),
        (b"\0\0", np.zeros(160), "not bytes"),
    ],
)
def test_a_bad_block_raises_and_changes_nothing(mic, ref, message):
    good_ref = white(1)
    good_mic = echo_of(good_ref, mics=2)
    troubled, calm = Canceller(RATE, mics=2), Canceller(RATE, mics=2)
    for canceller in (troubled, calm):
        canceller.process(good_mic[:8001], good_ref[:8001])
    with pytest.raises(EchofoldError, match=message):
        troubled.process(mic, ref)
    assert_array_equal(*(c.process(good_mic[8001:], good_ref[8001:]) for c in (troubled, calm)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 7999}, "8000 to 96000"),
        ({"rate": 16000.5}, "whole number"),
        ({"mics": 17}, "microphones"),
        ({"speakers": 0}, "loudspeakers"),
        ({"ref_rate": 0}, "reference's rate"),
        ({"tail_s": 250}, "tail in seconds"),
        ({"strength": float("nan")}, "strength"),
        ({"method": "magic"}, "kalman"),
        ({"prior": "room"}, "cannot read room as a prior"),
        ({"weights": __file__}, "cannot read"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(EchofoldError, match=message):
        Canceller(**{"rate": RATE, **options})


def test_a_refused_block_does_not_change_the_type_that_flush_gives():
    canceller = Canceller(RATE)
    canceller.process(np.zeros(160, np.int16), np.zeros(160))
    with pytest.raises(EchofoldError):
        canceller.process(np.full((160, 1), np.nan), np.zeros(160))
    last = canceller.flush()
    assert (last.shape, last.dtype) == ((canceller.latency,), np.int16)


def test_reset_gives_a_new_canceller():
    ref = speech(2)
    mic = echo_of(ref)
    canceller = Canceller(RATE)
    first = canceller.process(mic, ref)
    canceller.play(ref)
    canceller.reset()
    assert not canceller.stats.locked
    assert_array_equal(canceller.process(mic, ref), first)


def test_one_compilation_serves_every_shape_and_is_done_before_the_first_block():
    Canceller(48000, mics=3, speakers=2)
    assert len(engine._process.signatures) == 1
    Canceller(8000, suppress=False).process(np.zeros(99, np.int16), np.zeros(99))
    assert len(engine._process.signatures) == 1


def test_stats_tell_the_erle_and_clipping():
    ref = speech(6)
    mic = echo_of(ref)
    canceller = linear(mic, ref)
    assert (canceller.stats.delay_ms, canceller.stats.erle_db) == (None, 0)
    out = canceller.process(mic, ref)
    assert canceller.stats.erle_db == pytest.approx(over_db(mic, out, 4), abs=8)
    assert not canceller.stats.clipping
    canceller.process(np.clip(30 * talker_over(mic, 0), -1, 1), ref)
    assert canceller.stats.clipping
    canceller.process(mic, ref)
    assert not canceller.stats.clipping
