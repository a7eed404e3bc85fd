"""A page in one HTML file, which loads nothing and runs nothing. Text given to it stays text."""

import base64
import html
import io
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from echofold.audio.outputs import whole
from echofold.errors import EchofoldError
from echofold.reports import figures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
h1 { overflow-wrap: anywhere }
img, audio { width: 100% }
figure { margin: 1rem 0 }
table { border-collapse: collapse; display: block; overflow-x: auto; margin: 1rem 0 }
th, td { border-bottom: 1px solid #ccc; padding: .25rem .75rem; text-align: left }
td { font-variant-numeric: tabular-nums; vertical-align: top }
</style>"""


def check_page(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise EchofoldError(f"cannot write the page {path}: its name must end in .html")


class Page:
    def __init__(self, title: str) -> None:
        self._parts = [_HEAD, _element("title", title), _element("h1", title)]

    def heading(self, text: str) -> None:
        self._parts.append(_element("h2", text))

    def text(self, text: str) -> None:
        self._parts.append(_element("p", text))

    def table(self, header: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
        lines = [("th", header), *(("td", row) for row in rows)]
        cells = ("".join(_element(tag, cell) for cell in line) for tag, line in lines)
        self._parts += ["<table>", *(f"<tr>{row}</tr>" for row in cells), "</table>"]

    def figure(self, figure: "Figure", caption: str) -> None:
        picture = io.BytesIO()
        figures.render(figure, picture)
        source = _inline("image/png", picture.getvalue())
        self._captioned(f'<img alt="{html.escape(caption)}" src="{source}">', caption)

    def player(self, mp3: bytes, caption: str) -> None:
        self._captioned(f'<audio controls src="{_inline("audio/mpeg", mp3)}"></audio>', caption)

    def save(self, path: Path) -> None:
        with whole(path) as draft:
            draft.write_text("\n".join([*self._parts, "</html>\n"]), "utf-8", errors="replace")

    def _captioned(self, markup: str, caption: str) -> None:
        self._parts.append(f"<figure>{_element('figcaption', caption)}{markup}</figure>")


def _element(tag: str, text: object) -> str:
    return f"<{tag}>{html.escape(str(text))}</{tag}>"


def _inline(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
