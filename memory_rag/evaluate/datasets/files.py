"""Reading text and JSON records, gzipped or not, with errors that name the place."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import pydantic

from memory_rag.checks import checked_path, storable
from memory_rag.errors import InputError, missing_path
from memory_rag.ingest.readers.plain import decode
from memory_rag.text.layout import UnreadableError

_NEXT = re.compile(r"[^\s\ufeff]")


class Shape(pydantic.BaseModel):
    """The fields of a record that are used. Numbers may stand for text, as they often do for ids."""

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)


Name = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
Shaped = TypeVar("Shaped", bound=Shape)


class Record(NamedTuple):
    place: str
    value: Any

    def shaped(self, shape: type[Shaped]) -> Shaped:
        try:
            return shape.model_validate(self.value)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            path = ".".join(map(str, first["loc"]))
            cause = f"{path}: {first['msg']}" if path else "it is not a JSON object"
            raise InputError(f"{self.place}: {cause}. Mend or remove that record.") from None


def stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path) -> str:
    """The file's text, whatever its encoding, with \\n for every line end."""
    try:
        data = path.read_bytes()
        text = decode(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)
    except FileNotFoundError:
        raise missing_path(path) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Download it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnreadableError:
        raise InputError(f"{path} is not a text file. Save it as CSV or JSON.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_records(path: Path) -> list[Record]:
    """The items of a JSON list, or JSON values one after another, as in JSONL."""
    values = list(_values(path, read_text(path)))
    if len(values) == 1 and isinstance(items := values[0].value, list):
        return [Record(f"{path}, record {number}", item) for number, item in enumerate(items, 1)]
    return values


def _values(path: Path, text: str) -> Iterator[Record]:
    decoder, counted, line = json.JSONDecoder(), 0, 1
    has_surrogates = re.search(r"\\u[dD][89a-fA-F]", text) is not None
    position = 0
    while found := _NEXT.search(text, position):
        line += text.count("\n", counted, found.start())
        counted = found.start()
        try:
            value, position = decoder.raw_decode(text, counted)
            yield Record(f"{path}, line {line}", _storable(value) if has_surrogates else value)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}, column {error.colno}: this is not JSON ({error.msg}). "
                "Mend the line, or fetch the file again if it is cut short."
            ) from None
        except (RecursionError, ValueError):
            raise InputError(f"{path}, line {line}: the JSON is nested too deeply, or a number is too long.") from None


def _storable(value: Any) -> Any:
    """Replace lone surrogates, which scraped chats contain, rather than lose the record."""
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return storable(value) if isinstance(value, str) else value


def write_text(path: str | PathLike[str], text: str) -> None:
    try:
        checked_path(path).write_text(text, encoding="utf-8", errors="replace", newline="\n")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
