"""`hook`: memory for a coding agent, which runs it for each event with that event's JSON on stdin."""

import argparse
import io
import json
import os
import sys
import threading
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memory_rag.cli.options import Commands, add_command, add_embedder, embedder_option, open_memory, positive
from memory_rag.cli.output import note, show
from memory_rag.errors import InputError, MemoryRagError

if TYPE_CHECKING:
    from memory_rag.memory import Memory

_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop")
_MOST_TOKENS = 2_200  # The agent takes 10,000 characters whole.
_LOCK_SECONDS, _SECONDS = 5.0, 25.0
_IN_CONTEXT = 40  # So many of the session's messages are taken to be in the agent's context still.


def register(commands: Commands) -> None:
    parser = add_command(commands, "hook", hook, user=True, group="reads")
    parser.set_defaults(store=os.environ.get("MEMORY_RAG_STORE"))
    parser.add_argument(
        "--memory-tokens",
        type=positive,
        default=1500,
        metavar="TOKENS",
        help=f"to print (default: 1500; at most {_MOST_TOKENS})",
    )
    add_embedder(parser)


def hook(arguments: argparse.Namespace) -> int:
    """Recall and store for a coding agent, given a hook's JSON on stdin."""
    deadline = threading.Timer(_SECONDS, _give_up)
    deadline.daemon = True
    deadline.start()
    try:
        if text := _handled(arguments, _event()):
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(encoding="utf-8")
            show(text)
    except Exception as error:  # noqa: BLE001  (whatever went wrong, the prompt goes on)
        note(f"memory-rag: {error if isinstance(error, MemoryRagError) else repr(error)}")
        return 1
    finally:
        deadline.cancel()
    return 0


def _give_up() -> None:
    note(f"memory-rag: gave up after {_SECONDS:g} s. To download the model first: memory-rag ingest README.md")
    os._exit(1)


def _event() -> dict[str, Any]:
    try:
        event = json.loads(sys.stdin.buffer.read())
    except ValueError as error:
        raise InputError(f"hook reads a hook's JSON on stdin, and this is not JSON: {error}") from None
    if not isinstance(event, dict) or not isinstance(event.get("hook_event_name"), str):
        raise InputError("The JSON on stdin has no hook_event_name.")
    if event["hook_event_name"] == "UserPromptSubmit" and not isinstance(event.get("prompt"), str):
        raise InputError("The JSON of UserPromptSubmit has no prompt.")
    return event


def _handled(arguments: argparse.Namespace, event: dict[str, Any]) -> str:
    if event["hook_event_name"] not in _EVENTS:
        return ""
    from memory_rag.maintenance.history.transcripts import project_of
    from memory_rag.store import locks

    if arguments.memory_tokens > _MOST_TOKENS:
        raise InputError(f"--memory-tokens may be {_MOST_TOKENS} at most: the agent cuts what is longer.")
    project = project_of(str(event.get("cwd") or Path.cwd()))
    if is_own := not arguments.store:
        if not Path(project).is_dir():
            raise InputError(f"The project's folder {project} does not exist. Give --store.")
        arguments.store = str(Path(project, ".memory_rag"))
    waited, locks.WAIT_SECONDS = locks.WAIT_SECONDS, _LOCK_SECONDS
    try:
        with open_memory(arguments, create=True, **embedder_option(arguments)) as memory:
            return _turn(memory, arguments, event, project, is_own)
    finally:
        locks.WAIT_SECONDS = waited


def _turn(memory: "Memory", arguments: argparse.Namespace, event: dict[str, Any], project: str, is_own: bool) -> str:
    from memory_rag.answer.hosted import HostedTurn, Reader
    from memory_rag.answer.recall import Retrieval
    from memory_rag.maintenance.history.transcripts import session_name
    from memory_rag.messages import Message
    from memory_rag.retrieval.filters import Condition
    from memory_rag.text.secrets import masked

    # In the project's own store, what is said is not labelled, so it is still found once the folder has been moved.
    label = {} if is_own else {"project_folder": project}
    elsewhere = Condition("project_folder", lambda other: other != project, negated=True)
    reader = Reader(
        memory=memory,
        user=arguments.user,
        groups=arguments.groups,
        memory_tokens=arguments.memory_tokens,
        retrieval=Retrieval(where={"project_folder": elsewhere}),
    )
    session = session_name(project, str(event.get("session_id") or "session"))
    earlier = memory.conversation(session, user=reader.user).page(limit=_IN_CONTEXT, newest=True)
    transcript = Path(str(event.get("transcript_path") or "")).expanduser()
    history = earlier if transcript.is_file() else []
    if event["hook_event_name"] == "SessionStart":
        return HostedTurn(reader, session, "", []).section
    if event["hook_event_name"] == "UserPromptSubmit":
        turn = HostedTurn(reader, session, prompt := masked(event["prompt"]), history, earlier)
        text = turn.section if prompt.strip() else ""
        turn.store([Message("user", prompt, metadata=label)] if prompt.strip() else [])
        return text
    reply = masked(str(event.get("last_assistant_message") or _last_reply(transcript))).strip()
    if reply and not (earlier and (earlier[-1].role, earlier[-1].text) == ("assistant", reply)):
        asked = next((message.text for message in reversed(earlier) if message.role == "user"), "")
        turn = HostedTurn(reader, session, asked, history, earlier[:-1])
        turn.store([Message("assistant", reply, metadata=label)])
    return ""


def _last_reply(path: Path) -> str:
    from memory_rag.maintenance.history import records, transcripts

    if not path.is_file():
        return ""
    (file,) = records.files_in(path, records.ignore)
    last = deque(transcripts.spoken(file.records(), set(), records.ignore), maxlen=1)
    return last[0].text if last and last[0].role == "assistant" else ""
