"""Killed processes, full disks, little memory, read-only installations and odd inputs."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import COMMAND, RATE, command, echo_of, speech, stream, white

import echofold
from echofold import Canceller
from echofold.audio import outputs
from echofold.audio.blocks import like

# Python would leave its own .pyc files cut short at a limit on size.
_QUIET = {"OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder, ref = tmp_path_factory.mktemp("pair"), speech(120)
    mic = echo_of(ref)
    for name, audio in (("mic", mic), ("ref", ref)):
        soundfile.write(folder / f"{name}.wav", audio, RATE)
        soundfile.write(folder / f"short_{name}.wav", audio[: 3 * RATE], RATE)
    soundfile.write(folder / "many.wav", np.zeros((100, 17)), RATE)
    soundfile.write(folder / "fast.wav", np.zeros(100), 192000)
    return folder


def limited(kind, most):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(kind, (most, most))

    return {"preexec_fn": limit, "env": {**os.environ, **_QUIET}}


def test_a_killed_process_leaves_the_old_output(pair, tmp_path):
    output = tmp_path / "out.wav"
    output.write_text("old")
    with subprocess.Popen(
        [*COMMAND, "cancel", "mic.wav", "ref.wav", "-o", output], cwd=pair
    ) as job:
        while not any(draft.stat().st_size > 1000 for draft in tmp_path.glob(".*")):
            assert job.poll() is None
            time.sleep(0.001)
        job.kill()
    assert output.read_text() == "old"
    outputs.remove_drafts([output])
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.parametrize(
    ("job", "name"),
    [
        ("cancel", "out.wav"),
        ("cancel", "out.flac"),
        ("cancel", "out.mp3"),
        ("identify", "out.npz"),
        ("identify", "out.sofa"),
        ("identify", "out.wav"),
    ],
)
def test_a_full_disk_leaves_the_old_output(pair, tmp_path, job, name):
    (tmp_path / name).write_text("old")
    words = job, "short_mic.wav", "short_ref.wav", "-o", tmp_path / name, "--method", "kalman"
    done = command(*words, cwd=pair, **limited(resource.RLIMIT_FSIZE, 2000))
    assert done.returncode == 1 and done.stderr.startswith("echofold: ")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("cancel many.wav ref.wav", "microphones must be a whole number from 1 to 16, not 17"),
        ("cancel mic.wav many.wav", "loudspeakers must be a whole number from 1 to 8, not 17"),
        ("cancel fast.wav ref.wav", "from 8000 to 96000, not 192000"),
        ("cancel mic.wav ref.wav --tail 600", "from 0.02 to 2"),
        ("cancel mic.wav ref.wav --method tdkf --tail 1.5", "tdkf needs 4.3 GiB"),
        ("cancel mic.wav ref.wav --method stft-rls --set frames=1e6", "frames must be"),
        (
            "identify mic.wav ref.wav --taps 100000000",
            "taps must be a whole number from 1 to 32000",
        ),
        ("identify mic.wav ref.wav --taps 32000 --every 0.001", "over the limit of 4 GiB"),
        ("identify mic.wav ref.wav --taps 32000 --every 0.005", "not enough memory"),
    ],
)
def test_a_limit_is_refused_clearly_in_little_memory(pair, tmp_path, words, message):
    cap = limited(resource.RLIMIT_AS, 2 << 30)
    done = command(*words.split(), "-o", tmp_path / "out.wav", cwd=pair, **cap)
    assert message in done.stderr and done.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_a_read_only_installation_caches_its_kernels_in_the_users_folder(tmp_path):
    package = shutil.copytree(
        Path(echofold.__file__).parent,
        tmp_path / "site/echofold",
        ignore=shutil.ignore_patterns("__pycache__", "*.flac"),
    )
    (package / "filters/__pycache__").touch()  # a file in its place stops even root
    script = """
from echofold.filters import nlms, protocol
nlms.Nlms(protocol.Setup(16000, 1, 1, 8))
print(sum(nlms._run.stats.cache_hits.values()))"""

    def hits(home):
        env = {"PYTHONPATH": str(package.parent), "HOME": str(home)}
        return subprocess.check_output([sys.executable, "-c", script], env=env, text=True).strip()

    assert [hits(tmp_path), hits(tmp_path)] == ["0", "1"]
    assert hits(package / "py.typed") == "0"  # with no home either, it still runs


def test_streams_on_threads_do_not_disturb_one_another():
    pairs = [(echo_of(speech(3), seed=seed), speech(3)) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for together, pair in zip(pool.map(lambda pair: stream(*pair), pairs), pairs, strict=True):
            assert_array_equal(together, stream(*pair))


@given(
    method=st.sampled_from(["kalman", "stft-rls", "dual-path", "nlms", "fdkf"]),
    rate=st.sampled_from([8000, 11025, 16000, 22050, 44100, 48000, 96000])
    | st.integers(8000, 96000),
    shape=st.tuples(st.integers(1, 4), st.integers(1, 3)),
    level_db=st.integers(-100, -20),
    kind=st.sampled_from([np.float32, np.float64, np.int16, np.int32]),
    suppress=st.booleans(),
    seed=st.integers(0, 99),
)
@settings(derandomize=True, deadline=None, max_examples=60)
def test_any_stream_is_finite_typed_and_blind_to_its_cuts(
    method, rate, shape, level_db, kind, suppress, seed
):
    rng, ref = np.random.default_rng(seed), white(0.5, shape[1], rate, seed)
    echo = np.roll(ref, rate // 100, 0) @ rng.uniform(0.2, 1, shape[::-1])
    mic = like(np.zeros((0, 0), kind), np.float32(echo * 10 ** ((level_db + 20) / 20)))
    options = {"method": method, "suppress": suppress, "tail_s": 0.04}
    whole, cut = (Canceller(rate, *shape, **options) for _ in range(2))
    edges = np.sort(rng.integers(0, len(mic), 20))
    parts = [cut.process(*p) for p in zip(np.split(mic, edges), np.split(ref, edges), strict=True)]
    expected = whole.process(mic, ref)
    assert (expected.shape, expected.dtype) == (mic.shape, mic.dtype) and np.isfinite(
        expected
    ).all()
    assert_allclose(
        np.concatenate(parts),
        expected,
        atol=1e-4 * np.abs(mic).max() + np.issubdtype(kind, np.integer),
    )
    assert echofold.cancel(mic, ref, rate, **options).shape == mic.shape
