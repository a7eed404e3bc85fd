"""`echofold live` through a real PulseAudio server, with its loudspeaker wired to its input."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import soundfile
from support import COMMAND, RATE, command, over_db, speech

import echofold

pytestmark = pytest.mark.skipif(
    not shutil.which("pulseaudio") and not os.environ.get("CI"),
    reason="needs pulseaudio, libportaudio2 and libasound2-plugins",
)


@pytest.fixture(scope="module")
def environment():
    with tempfile.TemporaryDirectory() as home:  # a short path, as a socket needs
        socket = Path(home, "socket")
        env = {
            **os.environ,
            "HOME": home,
            "XDG_RUNTIME_DIR": home,
            "PULSE_SERVER": f"unix:{socket}",
        }
        env["DBUS_SESSION_BUS_ADDRESS"] = "disabled:"
        Path(home, ".asoundrc").write_text(
            "pcm.room_speaker { type pulse device room }\n"
            "pcm.room_mic { type pulse device room.monitor }\n"
            "pcm.quiet_mic { type pulse device elsewhere.monitor }\n"
        )
        modules = [
            f"module-native-protocol-unix socket={socket} auth-anonymous=1",
            *(
                f"module-null-sink sink_name={name} rate={RATE} channels=1 norewinds=1"
                for name in ("room", "elsewhere")
            ),
        ]
        words = ["pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"]
        with subprocess.Popen([*words, *(f"--load={m}" for m in modules)], env=env) as server:
            try:
                for _ in range(200):
                    if socket.exists():
                        break
                    time.sleep(0.05)
                yield env
            finally:
                server.terminate()


@pytest.fixture
def words(tmp_path):
    soundfile.write(tmp_path / "play.wav", speech(6, rate=22050), 22050)
    return [
        "live",
        tmp_path / "play.wav",
        "-o",
        tmp_path / "out.wav",
        "--rate",
        RATE,
        "--output-device",
        "room_speaker",
    ]


def test_records_without_the_echo(environment, words, tmp_path):
    prior = tmp_path / "room.safetensors"
    done = command(*words, "--input-device", "room_mic", "--save-prior", prior, env=environment)
    assert done.returncode == 0, done.stderr
    assert echofold.load_prior(prior).shape[:2] == (1, 1)
    assert "No echo" not in done.stderr
    out, rate = soundfile.read(tmp_path / "out.wav")
    assert (rate, len(out)) == (RATE, 7 * RATE)
    # A busy machine may drop blocks, so the test takes the best second.
    assert max(over_db(speech(6), out, t, t + 1) for t in (2, 3, 4, 5)) > 30


def test_ctrl_c_keeps_the_recording_so_far(environment, words, tmp_path):
    words = [*COMMAND, *map(str, words), "--input-device", "quiet_mic", "--seconds", "200"]
    with subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, text=True) as run:
        while run.poll() is None and not any(
            p.stat().st_size > 2 * RATE for p in tmp_path.glob(".*.part.wav")
        ):
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
        assert "No echo" in run.communicate()[1]
    assert run.returncode == 0
    assert 0.9 < soundfile.info(tmp_path / "out.wav").duration < 100


def test_lists_devices_and_names_a_wrong_one(environment, words, tmp_path):
    assert "room_mic" in command("live", "--list-devices", env=environment).stdout
    done = command(*words, "--input-device", "no such thing", env=environment)
    assert (done.returncode, "cannot use no such thing for input" in done.stderr) == (1, True)
    assert not (tmp_path / "out.wav").exists()
