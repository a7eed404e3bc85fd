"""The Python examples in the docs run. Those marked `notest` are fragments of a larger program."""

import re
from pathlib import Path

import pytest
from support import command
from typer.main import get_command

from echofold.cli.main import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    assert command("demo", cwd=folder).returncode == 0
    return folder


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, demo, monkeypatch):
    monkeypatch.chdir(demo)
    names = {}
    exec("\n".join(examples(page)), names)
    assert names.keys() & {"clean", "track", "words", "result"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_their_options_exist(page):
    text = page.read_text("utf-8").replace("\\\n", " ")
    for line in re.findall(r"^ *echofold (\w.*)", text, re.MULTILINE):
        found, words = get_command(app), line.split()
        if words[0] not in found.commands:  # a sentence that starts with the name
            assert not any(word.startswith("--") for word in words)
            continue
        while hasattr(found, "commands"):
            found = found.commands[words.pop(0)]
        known = {name for parameter in found.params for name in parameter.opts} | {"--help"}
        assert set(re.findall(r"--[a-z][\w-]*", line)) <= known


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./]+\.md)#?([\w-]*)\)", page.read_text("utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE)
        slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        assert not anchor or anchor in slugs
