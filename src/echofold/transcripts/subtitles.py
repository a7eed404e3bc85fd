"""SubRip and WebVTT. SubRip names the speaker in the text, WebVTT in a voice tag."""

import html
import re
from collections.abc import Iterator

from echofold.errors import EchofoldError
from echofold.transcripts import fields
from echofold.transcripts.words import Word, spread, turns

_CUE_LETTERS = 84  # two lines of 42, the usual most for a subtitle
_TIME = r"(?:(\d{1,7}):)?(\d\d?):(\d\d?)[.,](\d{1,3})"
_TIMING = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}(?:\s|$)")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
# SubRip has no escapes. This invisible character stops a player from seeing markup in the words.
_JOINER = "\u2060"
_SUBRIP_MARKUP = re.compile(r"(?<=[<{\\&])|(?<=--)(?=>)")
_SUBRIP_TAG = re.compile(r"</?[A-Za-z][^<>]*>|\{\\[^{}]*\}")


def to_srt(words: list[Word]) -> str:
    return "".join(
        f"{number}\n{_timing(cue, ',')}\n"
        f"{cue[0].speaker}: {_SUBRIP_MARKUP.sub(_JOINER, fields.one_line(cue))}\n\n"
        for number, cue in enumerate(turns(words, letters=_CUE_LETTERS), 1)
    )


def to_vtt(words: list[Word]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_timing(cue, '.')}\n<v {cue[0].speaker}>{html.escape(fields.one_line(cue), False)}\n\n"
        for cue in turns(words, letters=_CUE_LETTERS)
    )


def from_srt(text: str) -> Iterator[Word]:
    for place, start, end, lines in _cues(text, ()):
        said = _SUBRIP_TAG.sub("", "\n".join(lines)).replace(_JOINER, "")
        before, *parts = re.split(r"(?im)^[ \t-]*(self|other)[ \t]*:", said)
        if before.strip():
            raise EchofoldError(f"{place}: a cue must begin with `self:` or `other:`")
        for name, passage in zip(parts[::2], parts[1::2], strict=True):
            yield from spread(passage, fields.speaker(name), start, end)


def from_vtt(text: str) -> Iterator[Word]:
    for place, start, end, lines in _cues(text, ("WEBVTT", "NOTE", "STYLE", "REGION")):
        with fields.at(place):
            before, *parts = _VOICE.split(" ".join(lines))
            if _untagged(before).strip():
                raise EchofoldError("a cue must begin with <v self> or <v other>")
            for name, passage in zip(parts[::2], parts[1::2], strict=True):
                yield from spread(_untagged(passage), fields.speaker(name), start, end)


def _untagged(text: str) -> str:
    return html.unescape(re.sub(r"<[^<>]*>", "", text))


def _cues(text: str, skipped: tuple[str, ...]) -> Iterator[tuple[str, float, float, list[str]]]:
    """Each block's place, times and lines. Blocks that begin with a `skipped` word hold no cue."""
    block: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        if line.strip():
            block.append(line)
            continue
        arrows = [index for index, held in enumerate(block) if "-->" in held]
        if arrows or (block and not block[0].lstrip().startswith(skipped)):
            place = f"line {number - len(block)}"
            if arrows not in ([0], [1]) or not (times := _TIMING.match(block[arrows[0]])):
                raise EchofoldError(
                    f"{place}: a cue needs one line such as 00:00:01.000 --> 00:00:02.500, "
                    "and an empty line after its text"
                )
            start, end = _seconds(*times.groups()[:4]), _seconds(*times.groups()[4:])
            yield place, start, end, block[arrows[0] + 1 :]
        block = []


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def _timing(cue: list[Word], point: str) -> str:
    start_ms = max(0, round(1000 * cue[0].start))
    end_ms = max(start_ms + 1, round(1000 * cue[-1].end))  # players drop a cue of no length
    return " --> ".join(
        f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{point}{ms % 1000:03}"
        for ms in (start_ms, end_ms)
    )
