"""`serve` and `mcp`."""

import argparse
import re
import threading
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from memory_rag.cli.options import (
    Commands,
    add_answering,
    add_command,
    add_embedder,
    embedder_option,
    open_memory,
    positive,
)
from memory_rag.cli.output import note
from memory_rag.errors import MemoryRagError, missing_extra

if TYPE_CHECKING:
    from memory_rag.memory import Memory
    from memory_rag.serve.answering import Answering


def register(commands: Commands) -> None:
    parser = add_command(commands, "serve", serve)
    parser.add_argument("--open", action="store_true", help="open the page in a browser")
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1; any other machine needs tokens")
    parser.add_argument("--port", type=_port, default=8765, help="default: 8765; 0 picks a free one")
    parser.add_argument(
        "--tokens",
        type=Path,
        metavar="FILE",
        help='lines of "TOKEN admin" or "TOKEN user:NAME groups:A,B" (default: those in $MEMORY_RAG_TOKENS)',
    )
    parser.add_argument(
        "--allow-host", action="append", default=[], type=_name, metavar="NAME", help="a name that clients call it by"
    )
    parser.add_argument(
        "--allow-origin", action="append", default=[], type=_origin, metavar="URL", help="a web page that may call it"
    )
    parser.add_argument("--max-body-mb", type=positive, default=32, metavar="N", help="for a request (default: 32)")
    parser.add_argument(
        "--queue", type=positive, default=100, metavar="N", help="requests that may wait before 503 (default: 100)"
    )
    parser.add_argument("--keep-days", type=_days, metavar="N", help="erase older messages, at the start and daily")
    add_answering(parser)
    parser.add_argument(
        "--pass-option",
        action="append",
        default=[],
        metavar="NAME",
        help="a vendor's own option that a chat completion may pass on",
    )
    parser.add_argument(
        "--beside-message", action="store_true", help="put passages before the newest message, for a prompt cache"
    )
    parser.add_argument("--show-sources", action="store_true", help="end each chat completion with its sources")
    parser.add_argument("--always-remember", action="store_true", help='store exchanges that say "store": false too')

    parser = add_command(commands, "mcp", mcp, user=True, group="reads")
    parser.add_argument("--read-only", action="store_true", help="leave out the tools that remember and forget")
    add_embedder(parser)


def serve(arguments: argparse.Namespace) -> None:
    """Serve the store over HTTP: a page, an API, OpenAI-compatible endpoints and MCP."""
    if arguments.context_length and not arguments.model:
        arguments.usage_error("--context-length needs --model")
    _require("serve", "fastapi", "uvicorn", "python_multipart", "prometheus_client")
    from memory_rag.serve import app
    from memory_rag.serve.guard import Access
    from memory_rag.serve.tokens import Tokens

    access = Access(
        tokens=Tokens.configured(arguments.tokens),
        hosts=arguments.allow_host,
        origins=arguments.allow_origin,
        max_body_bytes=arguments.max_body_mb * 1_000_000,
        queue=arguments.queue,
    )
    answering = _answering(arguments)
    with (
        closing(app.listen(arguments.host, arguments.port, access)) as listener,
        open_memory(arguments, create=True, **embedder_option(arguments)) as memory,
    ):
        access = replace(access, hosts=[*access.hosts, arguments.host])
        server = app.server_for(app.create_app(memory, access, answering))
        app.stop_on_signals(server)
        note(f"Serving at {app.url_of(listener)}, with the API described at /docs. Ctrl-C stops it.")
        if arguments.open:  # A browser in a terminal would hold this thread until it is closed.
            threading.Thread(target=_open, args=(app.url_of(listener),), daemon=True).start()
        if arguments.keep_days:  # Pruning can be cut off at any point, so the server does not wait for it to end.
            threading.Thread(target=_prune_daily, args=(memory, arguments.keep_days), daemon=True).start()
        server.run([listener])


def _prune_daily(memory: "Memory", days: int) -> None:
    while True:
        try:
            if erased := memory.prune(until=datetime.now(UTC) - timedelta(days)):
                note(f"Messages older than {days:,} days were erased: {erased.messages:,}.")
        except MemoryRagError as error:
            note(f"Old messages could not be erased, and are tried again in an hour: {error}")
            time.sleep(3_600)
        else:
            time.sleep(86_400)


def _open(url: str) -> None:
    import webbrowser

    if not webbrowser.open(url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")):
        note("No browser could be started. Open that address in yours.")


def mcp(arguments: argparse.Namespace) -> None:
    """Offer the store to an MCP client, over stdio."""
    _require("mcp", "mcp")
    from memory_rag.serve.mcp_tools import create_server

    with open_memory(arguments, create=not arguments.read_only, **embedder_option(arguments)) as memory:
        create_server(memory, arguments.user, read_only=arguments.read_only, groups=arguments.groups).run()


def _answering(arguments: argparse.Namespace) -> "Answering":
    from memory_rag.checks import checked_name
    from memory_rag.models.openai_client import async_twin, connect
    from memory_rag.serve.answering import Answering, Upstream

    upstream = None
    if arguments.model:
        with connect(None, None) as client:
            name = checked_name(arguments.model, "--model")
            upstream = Upstream(name, async_twin(client), context_length=arguments.context_length)
    return Answering(
        upstream=upstream,
        memory_tokens=arguments.memory_tokens,
        profile_tokens=arguments.profile_tokens,
        beside_message=arguments.beside_message,
        show_sources=arguments.show_sources,
        always_remember=arguments.always_remember,
        pass_options=arguments.pass_option,
    )


def _require(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise missing_extra(f"memory-rag {extra}", extra)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _days(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 36_500:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of days from 1 to 36500")
    return int(text)


def _name(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name such as memory.example.com, with no port")
    return text


def _origin(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/*\s]+/?", text.lower()):
        raise argparse.ArgumentTypeError(f"{text!r} is not an origin such as http://localhost:3000")
    return text.lower().rstrip("/")
