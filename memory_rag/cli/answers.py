"""`ask` and `chat`."""

import argparse
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from memory_rag.cli.documents import ingest_with_progress
from memory_rag.cli.options import (
    Commands,
    add_answering,
    add_command,
    add_narrowing,
    embedder_option,
    open_memory,
    require_paths,
)
from memory_rag.cli.output import show, show_json

if TYPE_CHECKING:
    from memory_rag.cli.answerers import Answerer


def register(commands: Commands) -> None:
    parser = add_command(commands, "ask", ask, user=True, group="reads", json=True)
    parser.add_argument("question", metavar="QUESTION")
    _add_shared(parser)

    parser = add_command(commands, "chat", chat, user=True, group="reads")
    parser.add_argument("--session", metavar="NAME", help="the conversation to resume or start (default: a new one)")
    _add_shared(parser)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--docs",
        action="append",
        metavar="FOLDER",
        help="ingest this folder first; with --user, a new one as theirs alone",
    )
    add_answering(parser)
    add_narrowing(parser)
    parser.add_argument(
        "--model-option",
        action="append",
        type=_option,
        metavar="KEY=VALUE",
        help="sent with each request, such as temperature=0",
    )


def _option(pair: str) -> tuple[str, object]:
    """The value is JSON where it can be read as that, and otherwise text."""
    key, equals, text = pair.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{pair!r} is not KEY=VALUE")
    try:
        return key, json.loads(text)
    except (ValueError, RecursionError):
        return key, text


def ask(arguments: argparse.Namespace) -> None:
    """Answer a question from the store, with citations."""
    from memory_rag.cli.answerers import show_sources

    if not arguments.question.strip():
        arguments.usage_error("QUESTION must not be empty")
    with _answerer(arguments, session=None) as answerer:
        answer = answerer.answer(arguments.question, write=None if arguments.json else _write)
    if arguments.json:
        show_json(answer)
    else:
        show()
        show_sources(answer)


def chat(arguments: argparse.Namespace) -> int:
    """Talk with the store. What is said is remembered in later sessions."""
    from memory_rag.cli.chatting import converse, new_session

    with _answerer(arguments, session=new_session() if arguments.session is None else arguments.session) as answerer:
        return converse(answerer, _write)


@contextmanager
def _answerer(arguments: argparse.Namespace, *, session: str | None) -> Iterator["Answerer"]:
    from memory_rag.cli.answerers import Quoter, Writer

    if (arguments.context_length or arguments.model_option) and not arguments.model:
        arguments.usage_error("--context-length and --model-option need --model")
    require_paths(folders := arguments.docs or [])
    with open_memory(arguments, create=bool(folders) or session is not None, **embedder_option(arguments)) as memory:
        answerer = (Writer if arguments.model else Quoter)(memory, arguments, session)  # A missing key shows at once.
        for folder in folders:
            ingest_with_progress(memory, folder, arguments.user)
        yield answerer


def _write(text: str) -> None:
    show(text, end="")
