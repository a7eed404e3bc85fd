"""The page that `--report` writes."""

import base64
import io
import os
import re
import shutil

import pytest
import soundfile
from support import RATE, command, echo_of, over_db, speech

from echofold.audio.tracks import Track
from echofold.reports import recording
from echofold.transcripts.words import Word

NAME = "<img src=x onerror=alert(1)> $^$.wav"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder, ref = tmp_path_factory.mktemp("report"), speech(4)
    soundfile.write(folder / NAME, echo_of(ref), RATE)
    soundfile.write(folder / "ref.wav", ref, RATE)
    assert not command(
        "cancel", NAME, "ref.wav", "-o", "out.wav", "--report", "page.html", cwd=folder
    ).returncode
    return folder / "page.html"


def test_the_page_holds_everything_and_names_stay_text(page):
    text = page.read_text("utf-8")
    assert "&lt;img src=x onerror=alert(1)&gt;" in text and "<img src=x" not in text
    sources = re.findall(r'src="(.*?),(.*?)"', text)
    assert [kind for kind, _ in sources] == ["data:audio/mpeg;base64"] * 2 + [
        "data:image/png;base64"
    ] * 2
    before, after = (
        soundfile.read(io.BytesIO(base64.b64decode(data)))[0] for _, data in sources[:2]
    )
    assert over_db(before, after) > 25


def test_a_transcript_stays_text(tmp_path):
    track = Track.of_array(speech(1).astype("float32"), RATE)
    recording.write(
        tmp_path / "page.html", "", track, track, words=[Word("</td><script>", "other", 0.3, 1)]
    )
    assert (
        "<td>0.3</td><td>other</td><td>&lt;/td&gt;&lt;script&gt;</td>"
        in (tmp_path / "page.html").read_text()
    )


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium and its driver")
def test_a_browser_plays_and_shows_it(page):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = (
        "headless",
        "disable-gpu",
        "disable-quic",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
    )
    for flag in (*quiet, "no-first-run", *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        browser.get(page.as_uri())
        durations, widths = browser.execute_script(
            """const players = [...document.querySelectorAll("audio")];
            const ready = p => p.readyState || new Promise(done => p.onloadedmetadata = done);
            await Promise.all(players.map(ready));
            return [players.map(p => p.duration), [...document.images].map(i => i.naturalWidth)];"""
        )
        assert browser.title == NAME
    assert durations == pytest.approx([4, 4], abs=0.1) and widths == [1210, 1210]
