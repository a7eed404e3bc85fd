"""Geometries and beams."""

import contextlib

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import fft
from support import RATE, command, over_db, white
from talk import GLASSES

from echofold import EchofoldError
from echofold.audio.geometry import PRESETS, load_geometry, parse_geometry
from echofold.speech import beams
from echofold.speech.beamformer import Beamformer

PAIR = ((0.1, 0.05, 0.0), (0.1, -0.05, 0.0))


def response(degrees):
    """(taps, mics) of a distant talker, 64 samples in."""
    hertz = fft.rfftfreq(256, 1 / RATE)
    spectra = beams.head_of(GLASSES, hertz).far(beams.horizontal([degrees]))[0]
    edge = np.minimum((8000 - hertz) / 500, 1)
    return np.roll(fft.irfft(spectra * edge), 64, axis=1).T.astype(np.float32)


def heard_from(degrees):
    noise = white(1)[:, 0]
    return np.stack([np.convolve(noise, taps)[:RATE] for taps in response(degrees).T], axis=1)


def test_aria_holds_the_five_in_its_own_order():
    assert [PRESETS["aria"].mics.index(mic) for mic in GLASSES.mics] == [1, 3, 4, 6, 5]
    assert (GLASSES.front, GLASSES.rear) == (0, [3, 4])


@pytest.mark.parametrize(
    "text",
    [
        "0.1 0.05 0\n0.1 -0.05 0\n",
        "0.1 0.05 0\n0.1 −0.05 0\n",
        "\ufeffx,y,z\r\n0.1,0.05,0\r\n\r\n0.1,-0.05,0",
        '# mine\nMIC;"0.1";5e-2;0;\nmic\t0.1\t-0.05\t0  # right\n',
    ],
)
def test_a_geometry_reads_the_same_however_it_is_saved(text, tmp_path):
    (tmp_path / "array.txt").write_bytes(text.encode())
    assert load_geometry(tmp_path / "array.txt").mics == PAIR


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("100 50 0\n100 -50 0", "in metres"),
        ("0,1;0,05;0\n0,1;-0,05;0", "line 1.*decimal points"),
        ("0.1 0.05 0", "2 to 16 microphones, not 1"),
        ("0.1 0.05 0\n0.1 0.05 0", "within 1 mm"),
        ("0.1 0.05 0\nnan 0 0", "nan"),
    ],
)
def test_a_bad_geometry_names_its_cause(text, cause):
    with pytest.raises(EchofoldError, match=cause):
        parse_geometry(text, "array.txt")


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*"0. ,\n#-e", "0.1 ", "mouth ", "mic ", "inf", "0 0 0.1\n"])))
def test_any_text_gives_a_geometry_or_a_message(pieces):
    with contextlib.suppress(EchofoldError):
        assert np.isfinite(parse_geometry("".join(pieces), "fuzz").positions).all()


def test_beams_meet_their_constraints_at_the_least_noise():
    designed = beams.design(GLASSES)
    g = beams.head_of(GLASSES, designed.hertz).far([[1, 0, 0]])[0].T
    h = designed.weights[0]
    g = g / (h * g).sum(1, keepdims=True)
    assert np.abs(np.angle(g[:, GLASSES.front])).max() < 1e-4
    assert (np.sum(np.abs(h) ** 2, 1) * np.sum(np.abs(g) ** 2, 1) < 5.001).all()

    for k in (8, 32, 128):  # against a search over the loading, one solve at a time
        noise, best = designed.coherence[k], np.inf
        for loading in np.logspace(-7, 1, 400):
            w = np.linalg.solve(noise + loading * np.eye(5), g[k])
            w /= np.vdot(g[k], w)
            if np.vdot(w, w).real <= 5 / np.vdot(g[k], g[k]).real:
                best = min(best, np.vdot(w, noise @ w).real)
        assert (h[k] @ noise @ h[k].conj()).real == pytest.approx(best, rel=0.02)


def test_a_soft_null_deepens_its_direction():
    plain, nulled = (
        beams.pattern_db(beams.design(GLASSES, nulls_degrees=nulls), GLASSES, [70])[0, 0, 32:128]
        for nulls in ([], [70])
    )
    assert nulled.mean() < plain.mean() - 15


def test_a_null_at_the_mouth_favours_the_partner_over_the_wearer():
    head = beams.head_of(GLASSES, beams.design(GLASSES).hertz)
    sources = head.near([np.add(GLASSES.mouth, [0.005, 0.01, -0.01]), [1.2, 0.6, 0]])
    nulled, plain = (beams.design(GLASSES, null_mouth=wanted) for wanted in (True, False))

    def lead_db(designed):
        wearer, partner = np.abs(np.einsum("fm,smf->sf", designed.weights[0], sources))[:, 10:128]
        return over_db(partner, wearer)

    assert lead_db(nulled) > lead_db(plain) + 10
    assert nulled.names == ("45", "135", "225", "315", "mouth")
    np.testing.assert_array_equal(nulled.weights[-1], plain.weights[-1])


def test_measured_responses_give_the_beams_of_their_geometry():
    measured = beams.design_measured(GLASSES, {"0": response(0), "90": response(90)}, RATE)
    modelled = beams.design(GLASSES).weights[:2, 16:220]
    assert over_db(np.abs(modelled), np.abs(measured.weights[:, 16:220] - modelled)) > 30


def test_the_stream_passes_its_target_however_it_is_cut():
    mic, former = heard_from(0), Beamformer(beams.design(GLASSES))
    whole = Beamformer(beams.design(GLASSES)).process(mic)
    pieces = [former.process(block) for block in np.split(mic, [0, 1, 700, 700, 9000])]
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-5)
    assert whole[:, :4].std(0).argmax() == 0

    out = Beamformer(beams.design(GLASSES)).process(np.pad(response(0), ((0, 768), (0, 0))))
    ours = fft.rfft(np.roll(out[:, 0], -former.latency))[16:460]
    mics = fft.rfft(response(0), 1024, axis=0)[16:460]
    level = np.maximum(np.abs(mics[:, 0]), np.sqrt(np.mean(np.abs(mics) ** 2, axis=1)))
    np.testing.assert_allclose(ours, level * np.exp(1j * np.angle(mics[:, 0])), rtol=0.05)


def test_the_command_saves_beams_and_patterns(tmp_path):
    mic, out, plot = (tmp_path / name for name in ("mic.wav", "beams.wav", "beams.png"))
    soundfile.write(mic, heard_from(90), RATE)
    done = command("beams", mic, "-o", out, "--plot", plot)
    assert done.returncode == 0, done.stderr
    audio, _ = soundfile.read(out)
    assert audio.shape == (RATE, 5)
    assert audio[:, :4].std(0).argmax() == 1
    assert plot.read_bytes().startswith(b"\x89PNG")
    refused = command("beams", mic, "-o", out, "--array", "aria")
    assert "has 5 channels, but aria has 7 microphones" in refused.stderr
