"""SubRip and WebVTT subtitles: what is said, in stretches that are headed by their times."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from memory_rag.ingest.readers.builder import Builder
from memory_rag.text.layout import Document, UnreadableError

_TIME = r"(?:(\d{1,3}):)?(\d\d?):(\d\d?)(?:[.,]\d+)?"
_TIMING = re.compile(rf"^[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}.*$", re.M)
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_NOT_SAID = re.compile(r"(?:NOTE|STYLE|REGION)\b")
_VOICE = re.compile(r"<v(?:\.[\w.-]+)? ([^<>]+)>")
_TAG = re.compile(r"</?(?:[biuvc]|font|ruby|rt|lang)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}")
_STRETCH_CHARS = 500  # So that a stretch is one passage.
_STRETCH_SECONDS = 60


class _Cue(NamedTuple):
    start: int
    end: int
    text: str


def read_subtitles(text: str) -> Document:
    if not _TIMING.search(text):
        raise UnreadableError("damaged", "The file has no times such as 00:01:05,000 --> 00:01:07,500. Save it again.")
    builder = Builder()
    for stretch in _stretches(_cues(text)):
        builder.enter(1, f"{_clock(stretch[0].start)}-{_clock(stretch[-1].end)}")
        builder.paragraph(" ".join(cue.text for cue in stretch).replace(" \n", "\n"))
    return builder.document()


def _cues(text: str) -> Iterator[_Cue]:
    timings = list(_TIMING.finditer(text))
    is_vtt = text.lstrip("\ufeff").startswith("WEBVTT")
    shown: list[str] = []
    last_end = -1
    for timing, following in zip(timings, [*timings[1:], None], strict=True):
        blocks = _BLANK_LINE.split(text[timing.end() : following.start() if following else None])
        lines = "\n".join(block for block in blocks if not _NOT_SAID.match(block)).split("\n")
        if (
            following
            and len(lines) > 2
            and (lines[-2].strip().isdecimal() or (is_vtt and len(blocks) > 1 and blocks[-1]))
        ):
            del lines[-2]  # The next cue's number or name.
        lines = [html.unescape(_TAG.sub("", _VOICE.sub(r"\n\1: ", line))).strip(" \t") for line in lines]
        lines = list(filter(None, lines))
        start, end = _seconds(*timing.groups("0")[:3]), _seconds(*timing.groups("0")[3:])
        # Rolling captions show the last line again above the new one.
        said = lines[1:] if start <= last_end and lines[:1] == shown[-1:] else lines
        shown, last_end = lines, end
        if said:
            yield _Cue(start, end, " ".join(said))


def _stretches(cues: Iterator[_Cue]) -> Iterator[list[_Cue]]:
    stretch: list[_Cue] = []
    length = 0
    for cue in cues:
        if stretch and (length + len(cue.text) > _STRETCH_CHARS or cue.start - stretch[0].start > _STRETCH_SECONDS):
            yield stretch
            stretch, length = [], 0
        stretch.append(cue)
        length += len(cue.text) + 1
    if stretch:
        yield stretch


def _seconds(hours: str, minutes: str, seconds: str) -> int:
    return 3600 * int(hours) + 60 * int(minutes) + int(seconds)


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
