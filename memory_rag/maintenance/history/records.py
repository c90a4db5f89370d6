"""The JSON records in a file, a zip archive or a folder, read one at a time."""

import codecs
import gzip
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import ijson
import zstandard

from memory_rag.errors import InputError

Record = dict[str, Any]
Skip = Callable[[str], None]

_WANTED = re.compile(r"(?:conversations(?:\W[^/]*|_\d+)?\.json|.*\.jsonl|mem0.*\.json)(?:\.zst|\.gz)?", re.IGNORECASE)
_MANIFEST = re.compile(r".*manifest.*\.json", re.IGNORECASE)
_SCALARS = ("null", "boolean", "number", "string")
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
        with self._opened() as (raw, stream, head):
            prefix = _prefix(head)
            for value in _lines(stream, skip) if prefix is None else _PARSER.items(stream, prefix, use_float=True):
                advance(raw.tell())
                if isinstance(value, dict):
                    yield value
                else:
                    skip("records in an unknown form")

    def envelope(self) -> Record:
        """The plain values that stand beside the list of records, such as a page's `count` and `next`."""
        with self._opened() as (_, stream, head):
            events = _PARSER.parse(stream) if (_prefix(head) or "").endswith(".item") else ()
            return {key: value for key, event, value in events if "." not in key and event in _SCALARS}

    def parts_named(self) -> list[str]:
        """The archives of conversations that this file lists, if it is the manifest of a Claude export."""
        with self._opened() as (_, _, head):
            is_manifest = head.startswith("{") and '"data_files"' in head and '"export_url"' in head
        listed = next(self.records(), {}).get("data_files") if is_manifest else None
        names = (
            [str(one.get("filename")) for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
        )
        return [_base(name) for name in names if "conversations" in name]

    @contextmanager
    def _opened(self) -> Iterator[tuple[IO[bytes], Any, str]]:
        """The file, its content decompressed and in UTF-8, and how that content starts."""
        with self.open() as raw:
            head = _decompressed(raw).read(_HEAD)
            encoding, stream = json.detect_encoding(head), _decompressed(raw)
            stream.read(len(codecs.BOM_UTF8) * (encoding == "utf-8-sig"))
            stream = stream if encoding.startswith("utf-8") else codecs.EncodedFile(stream, "utf-8", encoding)
            yield raw, stream, head.decode(encoding, "ignore").lstrip()


def _decompressed(raw: IO[bytes]) -> Any:
    """The content from its start."""
    raw.seek(0)
    magic = raw.read(len(zstandard.FRAME_HEADER))
    raw.seek(0)
    if magic == zstandard.FRAME_HEADER:
        reader: Any = zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True, closefd=False)
        return io.BufferedReader(reader)
    return gzip.GzipFile(fileobj=raw) if magic.startswith(b"\x1f\x8b") else raw


def files_in(path: Path, skip: Skip) -> list[File]:
    if path.is_dir():
        found = [_on_disk(one) for one in sorted(path.rglob("*")) if one.is_file()]
        return _chosen(found, skip, _DEEPEST)
    file = _on_disk(path)
    with path.open("rb") as stream:
        if stream.read(2) == b"PK":
            return _in_archive(file, skip, _DEEPEST)
    if not (named := file.parts_named()):
        return [file]
    beside = [_on_disk(one) for one in map(path.parent.joinpath, named) if one.is_file()]
    return _chosen([replace(file, name="manifest.json"), *beside], skip, _DEEPEST)


def _on_disk(path: Path) -> File:
    return File(path.name, path.stat().st_size, lambda: path.open("rb"))


def _chosen(found: list[File], skip: Skip, depth: int) -> list[File]:
    chosen, missing, names = [], [], [_base(file.name) for file in found]
    for file, name in zip(found, names, strict=True):
        if _MANIFEST.fullmatch(name) and (named := file.parts_named()):
            missing += [part for part in named if part not in names]
        elif name.lower().endswith(".zip") and depth:
            chosen += _in_archive(file, skip, depth - 1)
        elif (_WANTED.fullmatch(name) or (len(found) == 1 and name.endswith(".json"))) and not name.startswith("._"):
            chosen.append(file)
        else:
            skip("files that hold no conversations, such as pictures and account details")
    if missing and not chosen:
        raise InputError(
            "This is the manifest of a Claude export, which holds only links. "
            f"Download {', '.join(missing):.200} from them into its folder, and import it again."
        )
    for part in missing:
        skip(f"{part}, which the manifest lists and which is not beside it")
    return chosen


def _base(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/")).name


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
