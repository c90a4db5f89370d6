"""Limits on what callers pass in, and the checks that enforce them."""

import ipaddress
import json
import os
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from os import PathLike
from pathlib import Path
from typing import Any

from memory_rag.errors import InputError

MAX_FILE_BYTES = 200_000_000
MAX_ORIGINAL_BYTES = 30_000_000
MAX_DOCUMENT_CHARS = 50_000_000
MAX_MESSAGE_CHARS = 10_000_000
MAX_QUERY_CHARS = 100_000
MAX_FACT_CHARS = 10_000
MAX_NAME_CHARS = 600
MAX_NAME_BYTES = 1_600  # Keeps a scope and a name within one PostgreSQL index entry.
MAX_USER_CHARS = 256
MAX_METADATA_BYTES = 64_000
MAX_METADATA_DEPTH = 32
MIN_PASSAGE_SIZE = 50

When = datetime | date | str

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str) -> str:
    """`text` with U+FFFD for NULs and lone surrogates, which databases and model servers refuse."""
    return _UNSTORABLE.sub("\ufffd", text)


def checked_text(value: object, what: str, limit: int) -> str:
    """A storable string of at most `limit` characters."""
    if not isinstance(value, str):
        raise InputError(f"{what} must be text, not {type(value).__name__}.")
    if len(value) > limit:
        raise InputError(f"{what} has {len(value):,} characters; the limit is {limit:,}.")
    return storable(value)


def checked_name(value: object, what: str, limit: int = MAX_NAME_CHARS) -> str:
    """A name that is stored exactly: mending it could make two names one."""
    name = checked_text(value, what, limit)
    if not name.strip():
        raise InputError(f"{what} must not be empty.")
    if name != value:
        raise InputError(f"{what} must not hold a NUL or a lone surrogate: {value!r}.")
    if limit <= MAX_NAME_CHARS and (size := len(name.encode())) > MAX_NAME_BYTES:
        raise InputError(f"{what} has {size:,} bytes in UTF-8, and the limit is {MAX_NAME_BYTES:,}.")
    return name


def as_texts(value: object, what: str) -> list[str]:
    """One string, or several, as a list."""
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [checked_text(item, f"Each of {what}", MAX_QUERY_CHARS) for item in items]


def checked_count(value: object, what: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
        raise InputError(f"{what} must be a whole number of at least {minimum}, not {value!r}.")
    return value


def checked_path(value: object) -> Path:
    if not isinstance(value, str | PathLike) or not str(value) or "\0" in str(value):
        raise InputError(f"{value!r} is not a path.")
    return expanded(value)


def expanded(path: str | PathLike[str]) -> Path:
    """`~` and `~user` become the home folder. As in a shell, `~notes` is a plain name if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises.)


def cache_folder() -> Path:
    return expanded(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "memory-rag"


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def checked_time(value: object, what: str = "time") -> datetime:
    """A datetime, date or ISO 8601 string as a time with a zone. A naive one is UTC."""
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
        if isinstance(moment, datetime):
            moment = moment if moment.utcoffset() is not None else moment.replace(tzinfo=UTC)
            moment.astimezone(UTC)  # Raises at the ends of the calendar.
            return moment
        if isinstance(moment, date):
            return datetime(moment.year, moment.month, moment.day, tzinfo=UTC)
    except (ValueError, OverflowError):
        pass
    raise InputError(f"{what} must be a datetime, a date or ISO 8601 text such as 2024-05-03T14:00, not {value!r}.")


def checked_metadata(value: object) -> dict[str, Any]:
    """An independent copy of metadata that survives a round trip through JSON."""
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise InputError(f"metadata must be a dict, not {type(value).__name__}.")
    for key in value:
        if isinstance(key, str) and key.startswith("$"):
            raise InputError(f"The metadata key {key!r} starts with $, which is reserved.")
    copy: dict[str, Any] = _json_copy(value, MAX_METADATA_DEPTH)
    try:
        size = len(json.dumps(copy, allow_nan=False, ensure_ascii=False).encode())
    except ValueError as error:
        raise InputError(f"metadata cannot be stored as JSON: {error}.") from None
    if size > MAX_METADATA_BYTES:
        raise InputError(f"metadata takes {size:,} bytes as JSON; the limit is {MAX_METADATA_BYTES:,}.")
    return copy


def _json_copy(value: object, depth: int) -> Any:
    if depth < 0:
        raise InputError(f"metadata is nested more than {MAX_METADATA_DEPTH} levels deep.")
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise InputError("metadata keys must be text.")
        return {storable(key): _json_copy(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_copy(item, depth - 1) for item in value]
    if isinstance(value, str):
        return storable(value)
    if value is None or isinstance(value, int | float):
        return value
    raise InputError(f"metadata may hold text, numbers, booleans, None, lists and dicts, not {type(value).__name__}.")
