"""The manifold filter outside the paper's experiments, and its speed.

    python benchmarks/priors.py measured SPEECH LEFT.sofa RIGHT.sofa
    python benchmarks/priors.py elsewhere SPEECH STUDY HEAD.sofa
    python benchmarks/priors.py speed SPEECH STUDY HEAD.sofa

STUDY is a finished folder of `echofold reproduce manifold`, and HEAD the head that it had.
"""

import sys
import time
from pathlib import Path

import numpy as np
from common import header, row

import echofold
from echofold.audio.levels import rms
from echofold.priors.sources import gather
from echofold.scenes import listeners
from echofold.scenes.binaural import Listening, Studio
from echofold.scenes.head_files import load_head
from echofold.scenes.listener_sets import dry_speech, talkers_in
from echofold.scenes.rooms import hear
from echofold.scores.echo import erle
from echofold.scores.paths import system_distance

RATE, TAPS, ORDER = 16000, 2000, 12
OTHER_ROOMS = (Studio((3.4, 5, 2.4), 0.1, spacing_m=1.2), Studio((7, 5.5, 3), 0.16, spacing_m=3))


def playback(speech, index, seconds):
    """One far talker on two microphones 5 cm apart."""
    dry = dry_speech(talkers_in(speech)[index], seconds * RATE, RATE)
    return listeners.far_end(dry, RATE, [listeners.FarPlace(30 - 12 * index)])


def measured(speech, *files):
    """One file a loudspeaker, over head angles. The prior leaves out the angle that is tested."""
    angles = gather(files, RATE, taps=TAPS, one_speaker_each=True, high_pass_hz=100).examples
    angles = angles[np.arange(len(angles))]
    systems = {"fdkf": {"fading": 0.9999}, "manifold": {}, "manifold, still": {"speed": 0}}
    systems["manifold, paper"] = {"paper": True}
    distances = {name: [] for name in systems}
    for index, left_out in enumerate(range(3, len(angles), 12)):
        truth, ref = angles[left_out], playback(speech, index, 5)
        prior = echofold.learn_prior(np.delete(angles, left_out, 0), RATE)
        echo = sum(hear(ref[:, k], truth[:, k].T) for k in (0, 1))
        mic = echo + np.random.default_rng(index).normal(0, rms(echo), echo.shape)
        for name, settings in systems.items():
            options = {"method": name.split(",")[0], "prior": prior, "delay_s": 0, **settings}
            found = echofold.identify(mic, ref, RATE, every_s=5, **options)
            distances[name].append(system_distance(truth, found.responses[-1]))
    header("system distance after 5 s, dB", "median", "worst")
    for name, values in distances.items():
        row(name, float(np.median(values)), float(max(values)))


def elsewhere(speech, study, head):
    """A still head in a room that the prior never saw, with noise 20 dB down."""
    prior = echofold.load_prior(study / "priors" / "pca-speech-200.safetensors")
    systems = {
        "fdkf, no prior": {"method": "fdkf", "taps": TAPS},
        "manifold": {"method": "manifold", "prior": prior},
        "manifold, paper": {"method": "manifold", "prior": prior, "paper": True},
    }
    erles, late = {name: [] for name in systems}, slice(10 * RATE, None)
    for index, studio in enumerate(OTHER_ROOMS * 2):
        parts = Listening(studio, load_head(head, RATE, ORDER), 3360).parts(np.zeros(3))
        scene = listeners.listen(playback(speech, index, 13), parts, RATE, (20, 20), 20, index)
        for name, options in systems.items():
            found = echofold.identify(scene.mic, scene.ref, RATE, delay_s=0, every_s=13, **options)
            erles[name].append(erle(scene.echo[late], found.echo[late], RATE))
    header("ERLE from 10 to 13 s, dB", *(f"scene {n + 1}" for n in range(2 * len(OTHER_ROOMS))))
    for name, values in erles.items():
        row(name, *values)


def speed(speech, study, head):
    """The turning head, through `Canceller` in blocks of 10 ms."""
    parts = Listening(Studio(), load_head(head, RATE, ORDER), 3360).parts(np.zeros(3))
    scene = listeners.listen(playback(speech, 0, 10), parts, RATE, (-90, 90), 20, 0)
    blocks = list(zip(*(np.split(audio, 1000) for audio in (scene.mic, scene.ref)), strict=True))
    header("seconds per second", "default filter", "`weak=1`", "paper's filter")
    for dim in (200, 600, 1000):
        prior, costs = study / f"priors/pca-speech-{dim}.safetensors", []
        for settings in ({}, {"weak": 1}, {"paper": True}):
            options = {"suppress": False, "prior": prior, "delay_s": 0, **settings}
            stream = echofold.Canceller(RATE, 2, 2, method="manifold", **options)
            began = time.monotonic()
            for block in blocks:
                stream.process(*block)
            costs.append((time.monotonic() - began) / 10)
        row(f"PCA, {dim} dimensions", *costs)


if __name__ == "__main__":
    if sys.argv[1:2] not in (["measured"], ["elsewhere"], ["speed"]):
        raise SystemExit(__doc__)
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
