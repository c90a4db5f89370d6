"""The options that commands share."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from memory_rag.errors import StoreError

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
    if json:
        parser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def open_memory(arguments: argparse.Namespace, *, create: bool = False, **options: Any) -> "Memory":
    """The store that the command names. Only commands that add something create a missing one."""
    from memory_rag.memory import Memory

    if not create and "://" not in arguments.store and not Path(arguments.store).expanduser().exists():
        raise StoreError(f"There is no store at {arguments.store}. Make one: memory-rag ingest FOLDER")
    return Memory(arguments.store, chroma=arguments.chroma, **options)
