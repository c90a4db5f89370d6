"""The options that commands share."""

import argparse
import json
import os
import re
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from memory_rag.checks import checked_time, expanded
from memory_rag.errors import InputError, StoreError, missing_path
from memory_rag.records import Kind, Mode

if TYPE_CHECKING:
    from memory_rag.memory import Memory

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_command(
    commands: Commands,
    name: str,
    run: Callable[[argparse.Namespace], int | None],
    *,
    store: bool = True,
    user: bool = False,
    group: Literal["reads", "owns"] | None = None,
    json: bool = False,
) -> argparse.ArgumentParser:
    """Add a command whose help is the docstring of `run`, which returns the exit status or None for 0."""
    parser = commands.add_parser(name, help=run.__doc__, description=run.__doc__, allow_abbrev=False)
    parser.set_defaults(run=run, usage_error=parser.error)
    if store:
        parser.add_argument(
            "--store",
            metavar="DIR",
            default=os.environ.get("MEMORY_RAG_STORE") or ".memory_rag",
            help="the store's folder or PostgreSQL URL (default: $MEMORY_RAG_STORE, else ./.memory_rag)",
        )
        parser.add_argument(
            "--chroma",
            metavar="URL",
            default=os.environ.get("MEMORY_RAG_CHROMA") or None,
            help="a Chroma server for the vectors (default: $MEMORY_RAG_CHROMA, else embedded)",
        )
    if user:
        parser.add_argument("--user", help="act as this user")
    if group == "reads":
        parser.add_argument(
            "--group",
            "--groups",
            dest="groups",
            action="append",
            default=[],
            metavar="NAME",
            help="also read this group's; repeatable",
        )
    elif group == "owns":
        parser.add_argument("--group", metavar="NAME", help="act on this group's, in place of a user's")
    if json:
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def whole(text: str) -> int:
    return 0 if text == "0" else positive(text)


def moment(text: str) -> datetime:
    try:
        return checked_time(text)
    except InputError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date such as 2024-05-03 or 2024-05-03T14:00") from None


_OPERATORS = {"=": "$in", "!=": "$nin", ">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte"}


def pairs(arguments: argparse.Namespace, given: list[str] | None) -> dict[str, list[Any]] | None:
    """KEY=VALUE options, by key. A value that JSON would write just so, such as 2024 or true, is that value."""
    found: dict[str, list[Any]] = {}
    for key, equals, text in (pair.partition("=") for pair in given or ()):
        if not (key and equals):
            arguments.usage_error(f"{key + equals + text!r} is not KEY=VALUE")
        found.setdefault(key, []).append(_value(text))
    return found or None


def conditions(arguments: argparse.Namespace) -> dict[str, dict[str, Any]] | None:
    """The --where options, as `where=` takes them."""
    found: dict[str, dict[str, Any]] = {}
    for given in arguments.where or ():
        if not (parsed := re.fullmatch(r"([^=<>]+?) *(>=|<=|!=|[=<>]) *(?![<>]\d)(.*)", given, re.DOTALL)):
            arguments.usage_error(f"{given!r} is neither KEY=VALUE nor a comparison such as 'year>=2020'")
            continue
        operations, operator, value = found.setdefault(parsed[1], {}), _OPERATORS[parsed[2]], _value(parsed[3])
        operations[operator] = [*operations.get(operator, ()), value] if operator in ("$in", "$nin") else value
    return found or None


def _value(text: str) -> Any:
    is_json = re.fullmatch(
        r'true|false|null|0|-?[1-9]\d{0,17}|-?(0|[1-9]\d{0,8})\.\d{0,5}[1-9]|"[^"\\\x00-\x1f]*"', text
    )
    return json.loads(text) if is_json else text


def add_narrowing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--in", dest="sources", action="append", metavar="PATH", help="only this source, folder or pattern"
    )
    parser.add_argument(
        "--where", action="append", metavar="KEY=VALUE", help="only with this metadata; also !=, <, <=, >, >="
    )


def narrowing(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"sources": arguments.sources, "where": conditions(arguments)}


def add_embedder(parser: argparse._ActionsContainer, when: str = "for a new store: ") -> None:
    parser.add_argument(
        "--embedder",
        metavar="MODEL",
        help=f"{when}a sentence-transformers model, openai:MODEL, or none (default: all-MiniLM-L6-v2)",
    )


def embedder_option(arguments: argparse.Namespace) -> dict[str, Any]:
    name = arguments.embedder
    return {} if name is None else {"embedder": None if name == "none" else name}


def add_model(parser: argparse.ArgumentParser, without: str) -> None:
    parser.add_argument(
        "--model",
        metavar="NAME",
        default=os.environ.get("MEMORY_RAG_MODEL") or None,
        help=f"a chat model at $OPENAI_BASE_URL (default: $MEMORY_RAG_MODEL{without})",
    )
    parser.add_argument("--context-length", type=positive, metavar="TOKENS", help="its window (default: detected)")


def add_answering(parser: argparse.ArgumentParser) -> None:
    add_model(parser, ", else quote the sources")
    parser.add_argument(
        "--memory-tokens", type=positive, default=2000, metavar="TOKENS", help="for retrieved text (default: 2000)"
    )
    parser.add_argument(
        "--profile-tokens",
        type=whole,
        metavar="TOKENS",
        help="of those, for the user's profile (default: half)",
    )
    add_embedder(parser)


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kind", dest="kinds", action="append", choices=get_args(Kind), help="only this kind")
    add_narrowing(parser)
    parser.add_argument("--since", type=moment, metavar="DATE", help="only from this time on")
    parser.add_argument("--until", type=moment, metavar="DATE", help="only before this time")


def add_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", type=positive, default=5, help="how many passages (default: 5)")
    add_selection(parser)
    parser.add_argument("--now", type=moment, metavar="DATE", help='the time that "last week" counts from')
    parser.add_argument("--mode", choices=get_args(Mode), default="hybrid", help="default: hybrid")
    parser.add_argument("--rerank", action="store_true", help="blend in a cross-encoder")


def options_named(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The options that the library takes under the same names."""
    return {name: getattr(arguments, name) for name in names}


def filters(arguments: argparse.Namespace) -> dict[str, Any]:
    from memory_rag.retrieval.query import OPTIONS

    return options_named(arguments, "k", "user", "groups", *OPTIONS) | narrowing(arguments)


def require_paths(paths: list[str]) -> None:
    for path in paths:
        if not expanded(path).exists():
            raise missing_path(path)


def open_memory(
    arguments: argparse.Namespace, *, create: bool = False, pretend: bool = False, **options: Any
) -> "Memory":
    """The store that the command names. Only commands that add something create a missing one, or `pretend` to."""
    from memory_rag.backend import is_missing
    from memory_rag.memory import Memory

    if is_missing(arguments.store):
        if pretend:
            return Memory(embedder=None)
        if not create:
            raise StoreError(f"There is no store at {arguments.store}. Make one: memory-rag ingest FOLDER")
    return Memory(arguments.store, chroma=arguments.chroma, **options)
