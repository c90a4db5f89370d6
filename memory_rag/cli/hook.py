"""`hook`: memory for a coding agent, which runs it for each event with that event's JSON on stdin."""

import argparse
import io
import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memory_rag.chat.projects import project_of, session_name
from memory_rag.checks import expanded, storable
from memory_rag.cli import hook_settings
from memory_rag.cli.options import Commands, add_command, add_embedder, embedder_option, open_memory, positive
from memory_rag.cli.output import note, show
from memory_rag.errors import InputError, MemoryRagError, StoreError

if TYPE_CHECKING:
    from memory_rag.memory import Memory

_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop")
_TOKENS, _MOST_TOKENS = 1_500, 2_200  # The agent truncates output that is longer than 10,000 characters.
_LOCK_SECONDS, _SECONDS = 5.0, 25.0
_ID_CHARS = 200
_TIME_RESOLUTION = 2.0  # In seconds: the timestamp resolution of some file systems.


def register(commands: Commands) -> None:
    parser = add_command(commands, "hook", hook, user=True, group="reads")
    parser.set_defaults(store=os.environ.get("MEMORY_RAG_STORE"))
    parser.epilog = "Here the default store is .memory_rag at the root of the agent's project."
    parser.add_argument(
        "--memory-tokens",
        type=positive,
        default=_TOKENS,
        metavar="TOKENS",
        help=f"to print (default: {_TOKENS}; at most {_MOST_TOKENS})",
    )
    add_embedder(parser)
    hook_settings.add_options(parser)


def hook(arguments: argparse.Namespace) -> int:
    """Recall and store for a coding agent, given a hook's JSON on stdin."""
    if arguments.memory_tokens > _MOST_TOKENS:
        raise InputError(f"--memory-tokens may be {_MOST_TOKENS} at most: the agent cuts what is longer.")
    if arguments.install or arguments.uninstall:
        return hook_settings.change(arguments, _EVENTS, _options(arguments))
    if arguments.settings or arguments.yes:
        raise InputError("--settings and --yes go with --install or --uninstall.")
    deadline = threading.Timer(_SECONDS, _give_up)
    deadline.daemon = True
    deadline.start()
    try:
        _handle(arguments, _event())
    except Exception as error:  # noqa: BLE001  (whatever went wrong, the prompt goes on)
        note(f"memory-rag: {error if isinstance(error, MemoryRagError | OSError) else repr(error)}")
        return 1
    finally:
        deadline.cancel()
    return 0


def _options(arguments: argparse.Namespace) -> list[str]:
    """The options of this command, for one that runs in other folders."""
    store = arguments.store and (arguments.store if "://" in arguments.store else expanded(arguments.store).absolute())
    tokens = arguments.memory_tokens != _TOKENS and arguments.memory_tokens
    given = [("store", store), ("memory-tokens", tokens), *(("group", group) for group in arguments.groups)]
    given += [(name, getattr(arguments, name)) for name in ("chroma", "user", "embedder")]
    return [f"--{name}={value}" for name, value in given if value]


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


def _handle(arguments: argparse.Namespace, event: dict[str, Any]) -> None:
    if event["hook_event_name"] not in _EVENTS or event.get("agent_id"):  # A subagent's prompts are not the user's.
        return
    # The agent's `cwd` follows its shell, into a nested repository too.
    project = project_of(str(os.environ.get("CLAUDE_PROJECT_DIR") or event.get("cwd") or Path.cwd()))
    if is_own := not arguments.store:
        if not Path(project).is_dir():
            raise InputError(f"The project's folder {project} does not exist. Give --store.")
        arguments.store = str(Path(project, ".memory_rag"))
    if is_own or not ("://" in arguments.store or expanded(arguments.store).is_absolute()):
        _refuse_if_foreign(Path(arguments.store).absolute())
    from memory_rag.models import minilm

    with minilm.loading_ahead(worthwhile=arguments.embedder is None):
        from memory_rag.backend import lock_timeout

        with lock_timeout(_LOCK_SECONDS), open_memory(arguments, create=True, **embedder_option(arguments)) as memory:
            _turn(memory, arguments, event, project, is_own)


def _refuse_if_foreign(store: Path) -> None:
    """Refuse a store shipped with a project: it could inject text into prompts, and would collect the user's."""
    if not store.is_symlink() and not (store.is_dir() and any(store.iterdir())):
        return
    mark = shlex.quote(str(store / ".gitignore"))
    if any(map(_is_tracked, {store, store.resolve()})):
        cause, if_own = "git tracks it", f"git rm -r --cached {shlex.quote(str(store.resolve()))}"
    elif not _was_made_here(store):
        cause, if_own = "it was copied or unpacked here", f"echo '*' > {mark} && chmod 600 {mark}"
    else:
        return
    raise StoreError(
        f"The hook neither reads nor writes {store}: {cause}, so it may be someone else's. "
        f"Remove it, or give the hook another with --store. If it is your own: {if_own}"
    )


def _is_tracked(store: Path) -> bool:
    # A repository's own settings may name a program as its file monitor.
    git = ["git", "-c", "core.fsmonitor=", "-C", str(store.parent)]
    command = [*git, "ls-files", "--", f":(literal,icase){store.name}"]
    try:
        return bool(subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False).stdout)
    except OSError:  # There is no git.
        return False


def _was_made_here(store: Path) -> bool:
    """A new store gets a private .gitignore. A checkout does not keep that mode, and an archive that does also sets
    the file's modification time back, which leaves it apart from the change time that no program can set.
    """
    try:
        mark = (store / ".gitignore").lstat()
        stamps = [mark, store.lstat()] if store.is_symlink() else [mark]
        if any(abs(one.st_ctime - one.st_mtime) > _TIME_RESOLUTION for one in stamps):
            return False
        if mark.st_mode & 0o777 == 0o600:
            return True
        with tempfile.TemporaryFile(dir=store) as private:  # Some file systems have no private mode.
            return mark.st_mode == os.fstat(private.fileno()).st_mode
    except OSError:
        return False


def _turn(memory: "Memory", arguments: argparse.Namespace, event: dict[str, Any], project: str, is_own: bool) -> None:
    from memory_rag.agent.coding.session import CodingSession
    from memory_rag.agent.hosted import Reader

    reader = Reader(memory=memory, user=arguments.user, groups=arguments.groups, memory_tokens=arguments.memory_tokens)
    name = session_name(project, storable(str(event.get("session_id") or "session"))[:_ID_CHARS])
    transcript = expanded(storable(str(event.get("transcript_path") or "")))
    session = CodingSession(reader, name, project, in_own_store=is_own, keeps_history=os.path.isfile(transcript))  # noqa: PTH113  (it raises nothing)
    if event["hook_event_name"] == "Stop":
        session.stop(str(event.get("last_assistant_message") or _last_reply(transcript)))
        return
    is_start = event["hook_event_name"] == "SessionStart"
    if text := session.start(event.get("source")) if is_start else session.prompt(event["prompt"]):
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        show(text)
    session.mark_shown()


def _last_reply(path: Path) -> str:
    from memory_rag.maintenance.history import records, transcripts

    if not path.is_file():
        return ""
    (file,) = records.files_in(path, records.ignore)
    last = deque(transcripts.spoken(file.records(), set(), records.ignore), maxlen=1)
    return last[0].text if last and last[0].role == "assistant" else ""
