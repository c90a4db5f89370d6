"""Markdown, whose front matter gives it metadata and a date."""

import contextlib
import json
import re
import tomllib
from datetime import datetime
from typing import Any

from memory_rag.checks import MAX_METADATA_BYTES, checked_metadata, checked_time
from memory_rag.errors import InputError
from memory_rag.text.layout import FRONT_MATTER, Document, markdown_layout, shortened

_FIELD = re.compile(r"^[\w-]+ ?[:=]", re.M)
_DATE_KEYS = ("date", "created", "published", "pubdate", "publishdate", "updated", "modified", "lastmod")
_WRITTEN_DATES = ("%Y-%m-%d %H:%M:%S %z", "%Y-%m-%d %H:%M %z", "%Y/%m/%d", "%d %B %Y", "%B %d, %Y", "%b %d, %Y")


def read_markdown(text: str) -> Document:
    """The front matter stays in the text too, where a search finds its title and tags."""
    layout, block = markdown_layout(text), FRONT_MATTER.match(text)
    if not (block and _FIELD.search(block[0])):
        return Document(text, layout)
    try:
        fields = _fields(block[0].lstrip("\ufeff").strip())
    except (ValueError, RecursionError) as error:
        omission = f"Its front matter gives no metadata ({shortened(str(error), 200)}). Correct it."
        return Document(text, layout, omissions=(omission,))
    for key, value in fields.items():  # In ISO form, `where` can compare it.
        if isinstance(value, str) and not value[:5].endswith("-") and (day := _date({key: value})):
            fields[key] = day.date().isoformat()
    return Document(text, layout, time=_date(fields), metadata=fields)


def _fields(block: str) -> dict[str, Any]:
    if len(block) > MAX_METADATA_BYTES:
        raise ValueError(f"it has more than {MAX_METADATA_BYTES:,} characters")
    fields = tomllib.loads(block[3:-3]) if block[0] == "+" else _yaml(block[3:-3])
    if not isinstance(fields, dict):
        return {}
    usable = {str(key): value for key, value in fields.items() if not str(key).startswith("$")}
    return checked_metadata(json.loads(json.dumps(usable, skipkeys=True, default=_as_text)))


def _yaml(text: str) -> object:
    import yaml

    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise ValueError("it has YAML aliases, which can grow without bound")
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError(error) from None


def _as_text(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)


def _date(fields: dict[str, Any]) -> datetime | None:
    lowered = {key.lower(): str(value) for key, value in fields.items()}
    for value in (lowered[key] for key in _DATE_KEYS if key in lowered):
        with contextlib.suppress(InputError):
            return checked_time(value)
        for form in _WRITTEN_DATES:
            with contextlib.suppress(ValueError):
                return checked_time(datetime.strptime(value, form))  # noqa: DTZ007 (checked_time adds the zone.)
    return None
