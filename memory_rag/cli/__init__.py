"""The `memory-rag` command. Exit 0: done; 1: failed; 2: wrong usage."""

import argparse
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from memory_rag.cli.output import note
from memory_rag.errors import MemoryRagError

# Each has `register(commands)`, and imports what is slow only when its command runs.
_GROUPS = ("documents", "answers", "people", "benchmark", "upkeep", "servers", "hook")


def build_parser(groups: Sequence[str] = _GROUPS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="memory-rag", description="Memory for LLM agents: ingest documents, search them, and get cited answers."
    )
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for group in groups:
        import_module(f"{__name__}.{group}").register(commands)
    return parser


def run() -> NoReturn:
    """The console script. Every prompt waits for the hook, so the hook skips garbage collection and Python's exit."""
    for name in ("stdin", "stdout", "stderr"):  # Python makes a closed one None.
        setattr(sys, name, getattr(sys, name) or Path(os.devnull).open("r+"))  # noqa: SIM115
    if sys.argv[1:2] != ["hook"]:
        sys.exit(main())
    gc.disable()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads would spin while the model loads.
    status = main()
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    is_hook = list(sys.argv[1:] if argv is None else argv)[:1] == ["hook"]
    try:
        arguments = build_parser(["hook"] if is_hook else _GROUPS).parse_args(argv)
    except SystemExit as stop:  # A coding agent takes a hook's exit status 2 to mean "block the prompt".
        if stop.code == 2 and is_hook:
            return 1
        raise
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings = _Warnings(logging.WARNING)
    logging.getLogger("memory_rag").addHandler(warnings)
    try:
        return arguments.run(arguments) or 0
    except BrokenPipeError:  # The reader of our output, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (MemoryRagError, OSError) as error:
        note(f"memory-rag: {error}")
        return 1
    except KeyboardInterrupt:
        note("memory-rag: interrupted. What was done is kept.")
        return 130
    finally:
        logging.getLogger("memory_rag").removeHandler(warnings)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"memory-rag: warning: {record.getMessage()}")
