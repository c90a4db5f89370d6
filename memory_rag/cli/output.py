"""Results go to stdout and progress to stderr, with terminal escape sequences made harmless."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TypeVar

from memory_rag.records import Counts
from memory_rag.text.render import printable

Item = TypeVar("Item")


def show(text: str = "", *, end: str = "\n") -> None:
    print(printable(text), end=end, flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=_plain), flush=True)


def show_result(value: object, text: str, arguments: argparse.Namespace) -> None:
    """`value` with --json, and otherwise `text`."""
    if arguments.json:
        show_json(value)
    else:
        show(text)


def show_list(items: Sequence[Item], line: Callable[[Item], str], arguments: argparse.Namespace, if_empty: str) -> None:
    if arguments.json:
        show_json(items)
    elif items:
        show("\n".join(map(line, items)))
    else:
        note(if_empty)


def show_counts(verb: str, counts: Counts, arguments: argparse.Namespace) -> None:
    singular = {"summaries": "summary"}
    numbers = ((field.name, getattr(counts, field.name)) for field in dataclasses.fields(Counts))
    listed = [f"{n:,} {singular.get(kind, kind[:-1]) if n == 1 else kind}" for kind, n in numbers if n]
    show_result(counts, f"{verb} {', '.join(listed) or 'nothing'}.", arguments)


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"{type(value).__name__} has no JSON form")
