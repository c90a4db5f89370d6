"""The read-and-answer loop of `chat`, and its slash commands."""

import contextlib
import re
import secrets
import shlex
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib import import_module

from memory_rag.checks import storable
from memory_rag.cli.answerers import Answerer, Write, show_passages, show_sources
from memory_rag.cli.output import note, show
from memory_rag.errors import InputError, ModelError
from memory_rag.records import Answer

_COMMAND = re.compile(r"/[a-z]+")
_HELP = """/undo     remove the last turn
/tokens   show how full the context window is
/sources  show the passages behind the last answer
/clear    remove every message of this session
/exit     leave (or Ctrl-D)"""


def new_session() -> str:
    return f"chat-{datetime.now(UTC):%Y%m%d}-{secrets.token_hex(3)}"


def converse(answerer: Answerer, write: Write) -> int:
    """Answer each line of stdin. A failed answer does not end the chat, but makes the exit status 1."""
    session, stored = answerer.conversation.session or "", len(answerer.conversation)
    resumed = f"Resumed {session} with {stored:,} messages." if stored else f"Started {session}."
    note(f"{resumed} Return to it with --session {shlex.quote(session)}. /help lists the commands.")
    last: Answer | None = None
    status = 0
    for line in _lines():
        if line in ("/exit", "/quit"):
            break
        try:
            last = _command(line, answerer, last) if _COMMAND.fullmatch(line) else _answer(line, answerer, write)
        except (InputError, ModelError) as error:
            note(f"memory-rag: {error}")
            status = 1
        except KeyboardInterrupt:
            note("\nStopped.")
    return status


def _lines() -> Iterator[str]:
    interactive = sys.stdin.isatty()
    if interactive:
        with contextlib.suppress(ImportError):
            import_module("readline")  # Gives `input` line editing and a history.
    while True:
        try:
            line = storable(input("> " if interactive else "")).strip()
        except EOFError:
            return
        if line:
            yield line


def _answer(question: str, answerer: Answerer, write: Write) -> Answer:
    answer = answerer.answer(question, write=write)
    show()
    show_sources(answer)
    show()
    return answer


def _command(command: str, answerer: Answerer, last: Answer | None) -> Answer | None:
    """Carry out a command, and return the answer that is now the last."""
    conversation = answerer.conversation
    match command:
        case "/undo":
            if conversation.last is None:
                show("There is nothing to undo.")
            else:
                conversation.delete_turn()
                show("Removed the last turn.")
            return None
        case "/clear":
            conversation.clear()
            show("Removed every message of this session.")
            return None
        case "/tokens":
            show(answerer.tokens())
        case "/sources" if last is not None and last.passages:
            show_passages(last)
        case "/sources":
            show("There are no passages to show.")
        case _:
            show(_HELP if command == "/help" else f"There is no command {command}. There are:\n{_HELP}")
    return last
