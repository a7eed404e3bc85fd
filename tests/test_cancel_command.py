import json
import os
import signal
import subprocess
import sys
import threading

import av
import numpy as np
import pytest
import soundfile
import soxr
from numpy.testing import assert_allclose, assert_array_equal
from support import COMMAND, RATE, command, echo_of, over_db, pcm, speech, through

from echofold import Canceller
from echofold.audio import files
from echofold.cli.main import main

REF = speech(5)
MIC = echo_of(REF, mics=2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("mic.wav", MIC, RATE)
    soundfile.write("ref.wav", REF, RATE)
    return tmp_path


@pytest.fixture
def cancel(monkeypatch, capsys):
    """The command in this process: its exit code, output and messages."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["echofold", "cancel", *words])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def read(name):
    return soundfile.read(name, always_2d=True)[0]


def test_the_real_command_cleans_reports_and_draws(folder):
    done = command("cancel", "mic.wav", "ref.wav", "-o", "out.flac", "--json", "--plot", "p.png")
    summary = json.loads(done.stdout)
    assert (done.returncode, done.stderr, summary["echo_found"]) == (0, "", True)
    assert summary["delay_ms"] == pytest.approx(32, abs=0.5)
    assert summary["reduction_db"] == pytest.approx(over_db(MIC, read("out.flac")), abs=0.3)
    assert summary["reduction_db"] > 38
    assert (folder / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "rate", "options", "least_db"),
    [
        ("ref.FLAC", 44100, {"subtype": "PCM_24"}, 28),
        ("ref.wav", 96000, {"subtype": "FLOAT"}, 28),
        ("ref.wav", 16000, {"subtype": "PCM_U8"}, 18),
        ("ref.ogg", 22050, {}, 12),
        ("ref.opus", 48000, {"format": "OGG", "subtype": "OPUS"}, 12),
        ("réf $1 [x].mp3", 32000, {}, 12),
    ],
)
def test_the_reference_may_be_saved_any_way(cancel, name, rate, options, least_db):
    ref = soxr.resample(np.pad(np.tile(REF, 2), ((0, 3000), (0, 0))), RATE, rate)
    soundfile.write(name, ref, rate, **options)
    assert cancel("mic.wav", name, "-o", "out.wav", "--linear")[0] == 0
    assert (read("out.wav").shape, soundfile.info("out.wav").samplerate) == (MIC.shape, RATE)
    assert over_db(MIC, read("out.wav")) > least_db


def test_reads_m4a_and_names_the_extra_without_it(cancel, monkeypatch):
    with av.open("mic.M4A", "w", format="mp4") as file:
        stream = file.add_stream("alac", RATE, layout="stereo")
        frame = av.AudioFrame.from_ndarray(pcm(MIC).reshape(1, -1), "s16", "stereo")
        frame.rate = RATE
        file.mux(stream.encode(frame) + stream.encode(None))
    assert cancel("mic.M4A", "ref.wav", "-o", "out.wav")[0] == 0
    assert over_db(MIC, read("out.wav")) > 30
    monkeypatch.setitem(sys.modules, "av", None)
    assert "[m4a] extra" in cancel("mic.M4A", "ref.wav", "-o", "out.wav")[2]


@pytest.mark.parametrize("name", ["out.ogg", "out.opus", "out.mp3", "OUT.WAV"])
def test_writes_each_format(cancel, name):
    assert cancel("mic.wav", "ref.wav", "-o", name)[0] == 0
    assert read(name).shape == MIC.shape
    assert over_db(MIC, read(name)) > 30


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_with_no_echo_it_says_so_and_keeps_every_bit(cancel, subtype):
    soundfile.write("alone.wav", speech(5, "john"), RATE, subtype)
    code, _, said = cancel("alone.wav", "ref.wav", "-o", "out.wav")
    assert (code, "No echo" in said, soundfile.info("out.wav").subtype) == (0, True, subtype)
    assert_array_equal(read("out.wav"), read("alone.wav"))


def test_an_output_past_full_scale_is_clipped_and_does_not_wrap(folder):
    files.write(folder / "loud.wav", np.float32([1.5, -1.5]), RATE)
    assert soundfile.read("loud.wav", dtype="int16")[0].tolist() == [32767, -32768]


def test_one_file_with_the_loopback_in_it(cancel):
    soundfile.write("both.wav", np.hstack([MIC[:, :1], REF, MIC[:, 1:]]), RATE)
    cancel("mic.wav", "ref.wav", "-o", "two.wav")
    assert cancel("both.wav", "--ref-channels", "2", "-o", "one.wav")[0] == 0
    assert_array_equal(read("one.wav"), read("two.wav"))
    cancel("both.wav", "--ref-channels", "2", "--mic-channels", "3", "-o", "last.wav", "--linear")
    assert over_db(MIC[:, 1:], read("last.wav")) > 28


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nothing.wav ref.wav -o out.wav", "nothing.wav does not exist"),
        ("mic.wav empty.wav -o out.wav", "empty.wav is empty"),
        ("header.wav ref.wav -o out.wav", "header.wav holds no samples"),
        ("text.wav ref.wav -o out.wav", "cannot read text.wav as audio"),
        ("text.m4a ref.wav -o out.wav", "cannot read text.m4a as audio"),
        ("nan.wav ref.wav -o out.wav", "nan.wav holds nan at sample 1"),
        (". ref.wav -o out.wav", "is not a file"),
        ("mic.wav ./mic.wav -o out.wav", "both inputs"),
        ("mic.wav ref.wav -o ref.wav", "also an input"),
        ("mic.wav ref.wav -o link.wav", "also an input"),
        ("mic.wav ref.wav -o none/out.wav", "no folder none"),
        ("mic.wav ref.wav -o out.txt", "must end in"),
        ("mic.wav ref.wav -o out.wav --plot p.txt", "must end in"),
        ("slow.wav ref.wav -o out.wav", "8000 to 96000, not 4000"),
        ("odd.wav ref.wav -o out.opus", "44100 Hz"),
        ("mic.wav -o out.wav", "--ref-channels"),
        ("mic.wav --ref-channels 3 -o out.wav", "from 1 to 2"),
        ("mic.wav --ref-channels 1-2 -o out.wav", "no microphone"),
        ("mic.wav --ref-channels 1 --mic-channels 1 -o out.wav", "same channel"),
        ("- ref.wav -o out.wav", "--raw"),
        ("mic.wav ref.wav -o out.raw --raw s16le:16000:1", "named as an audio file"),
        ("a.raw b.raw -o out.raw --raw s16le:16000", "FORMAT:RATE:CHANNELS"),
        ("a.raw b.raw -o out.raw --raw s16le:16000:1", "a.raw"),
        ("new\nline.wav ref.wav -o out.wav", r"new\nline.wav does not exist"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(cancel, folder, words, message):
    (folder / "empty.wav").touch()
    for name in ("text.wav", "text.m4a", "out.wav"):
        (folder / name).write_text("some words\n" * 50)
    os.link("mic.wav", "link.wav")
    soundfile.write("header.wav", np.zeros(0), RATE)
    soundfile.write("nan.wav", [0, np.nan], RATE, "FLOAT")
    soundfile.write("slow.wav", np.zeros(99), 4000)
    soundfile.write("odd.wav", np.zeros(99), 44100)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    code, out, said = cancel(*words.split(" "))
    assert (code, out, said.count("\n")) == (1, "", 1)
    assert message in said
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_raw_audio_flows_through_before_its_input_ends():
    both = pcm(np.hstack([MIC, REF]))
    words = ["cancel", "-", "--raw", "S16_LE:16000:3", "--ref-channels", "3", "-o", "-"]
    with subprocess.Popen([*COMMAND, *words], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdin.write(both[:1600].tobytes())
        run.stdin.flush()
        early = os.read(run.stdout.fileno(), 4)
        rest, _ = run.communicate(both[1600:].tobytes() + b"\x01")
    out = np.frombuffer(early + rest, np.int16).reshape(-1, 2)
    # A process that compiled the kernels itself may round otherwise than one that loaded them.
    assert_allclose(out, through(Canceller(RATE, mics=2), both[:, :2], both[:, 2:]), 0, atol=1)


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_keeps_what_came_through_a_pipe(folder):
    both = pcm(np.hstack([MIC, REF])).tobytes()
    words = ["cancel", "-", "--raw", "s16le:16000:3", "--ref-channels", "3", "-o", "out.raw"]
    with subprocess.Popen([*COMMAND, *words], stdin=subprocess.PIPE) as run:
        run.stdin.write(both)  # more than a pipe holds, so most has been read when this returns
        run.send_signal(signal.SIGINT)
        run.communicate()
    assert run.returncode == 0
    assert (folder / "out.raw").stat().st_size > len(both) / 2


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_raw_reference_may_come_through_its_own_pipe_in_another_layout(cancel, folder):
    (folder / "mic.raw").write_bytes(np.float32(MIC).tobytes())
    os.mkfifo("ref.pipe")
    ref = pcm(soxr.resample(REF, RATE, 44100)).tobytes()
    threading.Thread(target=(folder / "ref.pipe").write_bytes, args=[ref], daemon=True).start()
    words = "mic.raw ref.pipe --raw f32le:16000:2 --raw-ref s16le:44100:1 -o out.raw"
    assert cancel(*words.split())[0] == 0
    assert over_db(MIC, np.fromfile("out.raw", np.float32).reshape(MIC.shape), 2) > 30


def test_the_demo_cancels_its_scene_and_replaces_only_its_own_files(folder):
    from echofold.scenes.demo import demo_call

    assert [command("demo").returncode for _ in range(2)] == [0, 0]
    before, after = (read(f"echofold-demo/{name}.wav")[:, 0] for name in ("before", "after"))
    talker = demo_call().talker
    assert over_db(before, after, 0, 6) > 30
    assert over_db(talker, after - talker, 6, 12) > 12
    (folder / "after.wav").write_text("mine")
    assert command("demo", "-o", ".").returncode == 1
    assert (folder / "after.wav").read_text() == "mine"


def test_help_imports_nothing_heavy():
    code = "import sys, echofold.cli.main; print({'numba', 'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
