"""Folders and manifests of recordings, on this machine and on a cluster."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from support import COMMAND, RATE, command, echo_of, over_db, speech

from echofold import EchofoldError
from echofold.jobs.corpus import recordings


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def listed(source, root):
    return [
        (r.name, *(p.relative_to(root).as_posix() for p in r.files)) for r in recordings(source)
    ]


def write_pairs(folder, count, seconds=2):
    ref = speech(seconds)
    mic = echo_of(ref)
    folder.mkdir(parents=True)
    for index in range(count):
        soundfile.write(folder / f"{index}_mic.flac", mic, RATE)
        soundfile.write(folder / f"{index}_lpb.wav", ref, RATE)
    return mic


def test_a_folder_pairs_files_by_name(tmp_path):
    touch(
        tmp_path,
        "a_doubletalk_mic.wav",
        "a_doubletalk_lpb.wav",
        "B-MIC.WAV",
        "b-Ref.flac",
        "._c_mic.wav",
    )
    touch(
        tmp_path,
        "d/mic.wav",
        "d/ref.m4a",
        "d/talker.wav",
        "e_mic_c.wav",
        "e_lpb_c.wav",
        "atomic.wav",
    )
    touch(
        tmp_path,
        "s/nearend_mic_signal/nearend_mic_fileid_7.wav",
        "s/farend_speech/farend_speech_fileid_7.wav",
    )
    assert listed(tmp_path, tmp_path) == [
        ("B", "B-MIC.WAV", "b-Ref.flac"),
        ("a_doubletalk", "a_doubletalk_mic.wav", "a_doubletalk_lpb.wav"),
        ("d", "d/mic.wav", "d/ref.m4a", "d/talker.wav"),
        ("e_c", "e_mic_c.wav", "e_lpb_c.wav"),
        (
            "s/fileid_7",
            "s/nearend_mic_signal/nearend_mic_fileid_7.wav",
            "s/farend_speech/farend_speech_fileid_7.wav",
        ),
    ]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a_mic.wav", "a_mic.flac"], "would both be a"),
        (["a_mic.wav", "a_ref.wav", "a_lpb.wav"], "have one name"),
        (["notes.txt"], "holds no recordings"),
    ],
)
def test_an_ambiguous_folder_is_refused(tmp_path, names, message):
    touch(tmp_path, *names)
    with pytest.raises(EchofoldError, match=message):
        recordings(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", 'name,mic,ref\nx/é,"a, b.wav",r.wav\n'),
        (
            "m.CSV",
            "\ufeffMine;;\r\n\r\n Name ;MIC;Ref;notes\r\nx\\é; a, b.wav ;r.wav;fine\r\n;;;\r\n",
        ),
        ("m.tsv", "ref\tmic\tname\nr.wav\ta, b.wav\tx/é"),
        ("m.jsonl", '\n{"name": "x/é", "mic": "a, b.wav", "ref": "r.wav", "talker": null}\n'),
    ],
)
def test_manifests_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert listed(tmp_path / name, tmp_path) == [("x/é", "a, b.wav", "r.wav")]


@pytest.mark.parametrize("name", ["../up", "/root", "C:evil", ".echofold"])
def test_a_manifest_cannot_write_outside_the_folder(tmp_path, name):
    (tmp_path / "m.csv").write_text(f"mic,name\na.wav,{name}\n")
    with pytest.raises(EchofoldError, match=r"line 2: .* is no name inside a folder"):
        recordings(tmp_path / "m.csv")


@given(
    parts=st.lists(st.sampled_from(["mic", "name", "a.wav", *',;"\n\r\0./{}[]:é', '{"mic":'])),
    suffix=st.sampled_from([".csv", ".jsonl"]),
)
@settings(derandomize=True, deadline=None, max_examples=300)
def test_any_manifest_is_read_or_refused(tmp_path_factory, parts, suffix):
    path = tmp_path_factory.getbasetemp() / f"fuzz{suffix}"
    path.write_text("mic,name\n" * (suffix == ".csv") + "".join(parts), "utf-8")
    with contextlib.suppress(EchofoldError):
        assert all(".." not in Path(r.name).parts and r.name[0] != "/" for r in recordings(path))


def test_a_corpus_goes_on_past_a_bad_file_and_skips_finished_work(tmp_path):
    mic = write_pairs(tmp_path / "in", 3)
    (tmp_path / "in/1_mic.flac").write_text("not audio")
    done = command("cancel", "in", "-o", "in/out", "--json", cwd=tmp_path)
    results = {line["name"]: line for line in map(json.loads, done.stdout.splitlines())}
    assert done.returncode == 1 and "1 failed:\n  1: cannot read" in done.stderr
    assert results["0"]["echo_found"] and "error" in results["1"]
    assert over_db(mic[:, 0], soundfile.read(tmp_path / "in/out/2.wav")[0]) > 25

    soundfile.write(tmp_path / "in/1_mic.flac", mic, RATE)
    os.utime(tmp_path / "in/out/2.wav", (0, 0))  # older than its input
    done = command("cancel", "in", "-o", "in/out", "--jobs", 1, cwd=tmp_path)
    assert done.returncode == 0 and "Wrote 2 to" in done.stderr and "1 were there" in done.stderr
    done = command("cancel", "in", "-o", "in/out", "--linear", cwd=tmp_path)
    assert "from another job, or from other options" in done.stderr


def test_a_corpus_never_replaces_its_inputs(tmp_path):
    touch(tmp_path, "a.wav")
    done = command("cancel", ".", "-o", ".", "--ref-channels", 2, cwd=tmp_path)
    assert "a.wav is also an input" in done.stderr


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return value


def test_a_cluster_loses_nothing_when_a_worker_is_killed(tmp_path):
    write_pairs(tmp_path / "in", 10, seconds=30)
    note, out = tmp_path / "scheduler.json", tmp_path / "out"
    local = (
        "--host",
        "127.0.0.1",
        "--scheduler-file",
        note,
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    )
    with contextlib.ExitStack() as stack:

        def start(*words, **options):
            process = stack.enter_context(
                subprocess.Popen(list(map(str, words)), cwd=tmp_path, **options)
            )
            stack.callback(process.kill)
            return process

        def dask(role, *words):
            return start(
                sys.executable,
                "-m",
                f"distributed.cli.dask_{role}",
                *local,
                *words,
                stderr=subprocess.DEVNULL,
            )

        dask("scheduler", "--port", 0)
        address = json.loads(
            wait_for(lambda: note.exists() and note.read_text().endswith("}") and note.read_text())
        )["address"]
        doomed = dask("worker", "--nthreads", 1, "--no-nanny")
        job = start(*COMMAND, "cancel", "in", "-o", "out", "--cluster", address)
        wait_for(lambda: list(out.glob("?.wav")))
        dask("worker", "--nthreads", 1, "--no-nanny")
        while True:  # until it is caught in the middle of a file
            draft = wait_for(lambda: next(out.glob(".*.part.wav"), None))
            doomed.send_signal(signal.SIGSTOP)
            if time.sleep(0.05) or draft.exists():
                break
            doomed.send_signal(signal.SIGCONT)
        doomed.kill()
        assert job.wait(120) == 0
    assert sorted(path.name for path in out.iterdir()) == [
        ".echofold.json",
        *(f"{k}.wav" for k in range(10)),
    ]
    first, *others = (soundfile.read(out / f"{k}.wav")[0] for k in range(10))
    assert len(first) == 30 * RATE and all(np.array_equal(first, other) for other in others)
