"""The JSON records in a file, a zip archive or a folder, read one at a time."""

import codecs
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import ijson

Record = dict[str, Any]
Skip = Callable[[str], None]

_WANTED = re.compile(r"conversations(?:\W[^/]*|_\d+)?\.json|.*\.jsonl|mem0.*\.json", re.IGNORECASE)
_LISTS = ("results", "memories", "conversations")
_HEAD = 1 << 16
_DEEPEST = 2  # Archive nesting: OpenAI's privacy portal sends an archive of archives.
_PARSER = ijson.get_backend("python")  # The faster parsers refuse lone surrogates, which real exports contain.


def ignore(_: object) -> None:
    """For a reading whose skips or progress are not reported."""


@dataclass(frozen=True)
class File:
    name: str
    size: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    def records(self, skip: Skip = ignore, advance: Callable[[int], object] = ignore) -> Iterator[Record]:
        """The items of a JSON list, alone or under a usual key; the lines of JSONL; or the one object."""
        with self.open() as raw:
            encoding = json.detect_encoding(head := raw.read(_HEAD))
            raw.seek(len(codecs.BOM_UTF8) * (encoding == "utf-8-sig"))
            stream: Any = raw if encoding.startswith("utf-8") else codecs.EncodedFile(raw, "utf-8", encoding)
            prefix = _prefix(head.decode(encoding, "ignore").lstrip())
            for value in _lines(stream, skip) if prefix is None else _PARSER.items(stream, prefix, use_float=True):
                advance(raw.tell())
                if isinstance(value, dict):
                    yield value
                else:
                    skip("records in an unknown form")


def files_in(path: Path, skip: Skip) -> list[File]:
    if path.is_dir():
        found = [_on_disk(one) for one in sorted(path.rglob("*")) if one.is_file()]
        return _chosen(found, skip, _DEEPEST)
    file = _on_disk(path)
    with path.open("rb") as stream:
        return _in_archive(file, skip, _DEEPEST) if stream.read(2) == b"PK" else [file]


def _on_disk(path: Path) -> File:
    return File(path.name, path.stat().st_size, lambda: path.open("rb"))


def _chosen(found: list[File], skip: Skip, depth: int) -> list[File]:
    chosen = []
    for file in found:
        name = PurePosixPath(file.name.replace("\\", "/")).name
        if name.lower().endswith(".zip") and depth:
            chosen += _in_archive(file, skip, depth - 1)
        elif (_WANTED.fullmatch(name) or (len(found) == 1 and name.endswith(".json"))) and not name.startswith("._"):
            chosen.append(file)
        else:
            skip("files that hold no conversations, such as pictures and account details")
    return chosen


def _in_archive(archive: File, skip: Skip, depth: int) -> list[File]:
    @contextmanager
    def opened(name: str) -> Iterator[IO[bytes]]:
        with archive.open() as stream, zipfile.ZipFile(stream) as members, members.open(name) as member:
            yield member

    with archive.open() as stream, zipfile.ZipFile(stream) as members:
        listed = sorted((one.filename, one.file_size) for one in members.infolist() if not one.is_dir())
    return _chosen([File(name, size, partial(opened, name)) for name, size in listed], skip, depth)


def _prefix(head: str) -> str | None:
    """Where the records are, in ijson's terms; None for JSON lines."""
    if head.startswith("["):
        return "item"
    with suppress(ijson.JSONError):
        for prefix, event, _ in _PARSER.parse(io.BytesIO(head.encode(errors="replace"))):
            if prefix in _LISTS and event == "start_array":
                return f"{prefix}.item"
    first, broken, _ = head.partition("\n")
    return "" if broken and first.startswith("{") and not first.rstrip().endswith("}") else None


def _lines(stream: IO[bytes], skip: Skip) -> Iterator[object]:
    for line in filter(bytes.strip, stream):
        try:
            yield json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            skip("lines that are not JSON")
