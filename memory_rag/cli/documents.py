"""`ingest`, `search`, `grep`, `status` and `sources`."""

import argparse
import signal
import textwrap
import time
from typing import TYPE_CHECKING, Any

from memory_rag.checks import expanded
from memory_rag.cli.options import (
    Commands,
    add_command,
    add_embedder,
    add_filters,
    add_selection,
    embedder_option,
    filters,
    narrowing,
    open_memory,
    options_named,
    pairs,
    positive,
    require_paths,
    whole,
)
from memory_rag.cli.output import note, show, show_json, show_list, show_result
from memory_rag.errors import EmbedderError, InputError
from memory_rag.records import IngestReport
from memory_rag.text.render import label

if TYPE_CHECKING:
    from memory_rag.memory import Memory

_WATCH_SECONDS = 1.0
_LISTED_UNSUPPORTED = 10


def register(commands: Commands) -> None:
    parser = add_command(commands, "ingest", ingest, user=True, group="owns", json=True)
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.add_argument("--name", help="what source names start with (default: the folder's name)")
    parser.add_argument("--include", action="append", metavar="PATTERN", help="only these files, as in .gitignore")
    parser.add_argument("--exclude", action="append", metavar="PATTERN", help="not these files")
    parser.add_argument("--metadata", action="append", metavar="KEY=VALUE", help="stored with each document")
    parser.add_argument("--encoding", help="for text files that are not Unicode, such as cp1250 (default: detected)")
    parser.add_argument(
        "--ocr", action=argparse.BooleanOptionalAction, help="read scanned pages and pictures (needs the ocr extra)"
    )
    add_embedder(parser)
    parser.add_argument("--passage-size", type=positive, metavar="CHARS", help="the most characters in a passage")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--watch", action="store_true", help="keep following the folder until Ctrl-C")
    how.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")

    parser = add_command(commands, "search", search, user=True, group="reads", json=True)
    parser.add_argument("query", metavar="QUERY")
    add_filters(parser)

    parser = add_command(commands, "grep", grep, user=True, group="reads", json=True)
    parser.add_argument("pattern", metavar="PATTERN")
    parser.add_argument("--regex", action="store_true", help="PATTERN is a regular expression")
    parser.add_argument("--limit", type=positive, default=100, help="how many lines (default: 100)")
    parser.add_argument("--offset", type=whole, default=0, help="how many lines to skip")
    add_selection(parser)

    add_command(commands, "status", status, json=True)
    add_command(commands, "sources", sources, user=True, group="reads", json=True)


def ingest(arguments: argparse.Namespace) -> None:
    """Add or update folders and files."""
    if arguments.name and len(arguments.paths) > 1:
        arguments.usage_error("--name takes one PATH")
    metadata = pairs(arguments, arguments.metadata)
    options = options_named(arguments, "name", "user", "group", "include", "exclude", "encoding", "ocr", "dry_run")
    options["metadata"] = metadata and {
        key: values if len(values) > 1 else values[0] for key, values in metadata.items()
    }
    require_paths(arguments.paths)
    settings = {} if arguments.dry_run else {"passage_size": arguments.passage_size, **embedder_option(arguments)}
    with open_memory(arguments, create=True, pretend=arguments.dry_run, **settings) as memory:
        if arguments.watch:
            _watch(memory, arguments, options)
        else:
            _print(_ingest_all(memory, arguments.paths, options), arguments)


def ingest_with_progress(memory: "Memory", path: str, user: str | None) -> None:
    """Ingest on the way to something else: all that it says goes to stderr."""
    report = memory.ingest(path, user=None if user is None or _is_shared(memory, path) else user, progress=True)
    for line in [*_unread_lines(report), _summary(report)]:
        note(line)


def _is_shared(memory: "Memory", path: str) -> bool:
    """Whether the folder is stored for everyone already. A user's own copy would double every hit."""
    prefix = f"{expanded(path).resolve().name}/"
    if not any(name.startswith(prefix) for name in memory.sources()):
        return False
    try:
        plan = memory.ingest(path, dry_run=True)
    except InputError:  # Another folder has that name.
        return False
    return bool(plan.unchanged or plan.updated)


def search(arguments: argparse.Namespace) -> None:
    """Show the passages that best match a query."""
    with open_memory(arguments) as memory:
        hits = memory.search(arguments.query, **filters(arguments))
    if not (hits or arguments.json):
        note("Nothing found.")
        return
    bodies = ("\n".join(filter(None, (hit.table_header, hit.name and f"{hit.name}:", hit.text))) for hit in hits)
    entries = (f"{label(hit)}\n{textwrap.indent(body, '   ')}" for hit, body in zip(hits, bodies, strict=True))
    show_result(hits, "\n\n".join(f"{n}. {entry}" for n, entry in enumerate(entries, 1)), arguments)


def grep(arguments: argparse.Namespace) -> None:
    """Show every line that matches a pattern, in any letter case."""
    from memory_rag.retrieval.browsing import as_said

    options = options_named(arguments, "regex", "limit", "offset", "user", "groups", "kinds", "since", "until")
    with open_memory(arguments) as memory:
        page = memory.grep(arguments.pattern, **options, **narrowing(arguments))
    show_list(page, lambda hit: f"{label(hit)}: {as_said(hit).text}", arguments, "Nothing found.")
    if len(page) < page.total:
        note(f"{len(page):,} of {page.total:,} matching lines are shown. --limit and --offset give others.")


def status(arguments: argparse.Namespace) -> None:
    """Show what the store holds and what still waits."""
    with open_memory(arguments) as memory:
        found = memory.status()
    counts = ("documents", "sessions", "messages", "facts", "passages")
    lines = [f"{name.capitalize():<10} {getattr(found, name):,}" for name in counts]
    waiting = f"Waiting    {found.waiting:,}" + " passages have no vector yet; keywords find them" * bool(found.waiting)
    embedder = f"Embedder   {found.embedder or 'none (keywords only)'}"
    show_result(found, "\n".join([embedder, *lines, waiting]), arguments)


def sources(arguments: argparse.Namespace) -> None:
    """List the documents."""
    with open_memory(arguments) as memory:
        names = memory.sources(user=arguments.user, groups=arguments.groups)
    show_list(names, _one_line, arguments, "There are no documents.")


def _ingest_all(memory: "Memory", paths: list[str], options: dict[str, Any]) -> IngestReport:
    total = IngestReport()
    for path in paths:
        report = memory.ingest(path, progress=True, **options)
        total = IngestReport(**{key: value + getattr(report, key) for key, value in vars(total).items()})
    return total


def _watch(memory: "Memory", arguments: argparse.Namespace, options: dict[str, Any]) -> None:
    from memory_rag.ingest.forgotten import is_forgotten
    from memory_rag.memory import backend_of

    def is_wanted(path: str) -> bool:
        return not is_forgotten(backend_of(memory).store, expanded(path).resolve(), arguments.user, arguments.group)

    # A sync of unchanged files only asks for their sizes and times, and unlike events it works on network drives.
    for number in (signal.SIGINT, signal.SIGTERM):  # A background job starts with SIGINT ignored.
        signal.signal(number, signal.default_int_handler)
    trouble, took = None, 0.0
    try:
        _print(last := _ingest_all(memory, arguments.paths, options), arguments)
        note("Watching for changes. Ctrl-C stops.")
        while True:
            time.sleep(max(_WATCH_SECONDS, min(10 * took, 10)))
            started = time.monotonic()
            try:
                report = _ingest_all(memory, [path for path in arguments.paths if is_wanted(path)], options)
            except (InputError, EmbedderError) as error:
                if str(error) != trouble:
                    note(f"memory-rag: {(trouble := str(error))}")
                continue
            changed = report.added or report.updated or report.removed or report.skipped != last.skipped
            trouble, last, took = None, report, 0.0 if changed else time.monotonic() - started
            if changed:
                _print(report, arguments, each=True)
    except KeyboardInterrupt:
        note("Stopped watching.")


def _print(report: IngestReport, arguments: argparse.Namespace, *, each: bool = False) -> None:
    if arguments.json:
        show_json(report)
        return
    for change in ("added", "updated", "removed") if each or arguments.dry_run else ():
        for name in getattr(report, change):
            show(f"{change:<8} {_one_line(name)}")
    for file in report.ignored if arguments.dry_run else ():
        show(f"ignored  {_one_line(file.source)}: {_one_line(file.detail)}")
    for line in _unread_lines(report):
        show(line)
    show(_summary(report) + (" This was a dry run: nothing has changed." if arguments.dry_run else ""))


def _unread_lines(report: IngestReport) -> list[str]:
    unsupported = [file for file in report.skipped if file.reason == "unsupported"]
    listed = [file for file in report.skipped if file.reason != "unsupported"] + unsupported[:_LISTED_UNSUPPORTED]
    lines = [f"skipped  {_one_line(file.source)} ({file.reason.replace('_', ' ')}): {file.detail}" for file in listed]
    lines[:0] = [f"partial  {_one_line(file.source)}: {_one_line(file.detail)}" for file in report.partial]
    more = len(unsupported) - _LISTED_UNSUPPORTED
    return [*lines, f"skipped  {more:,} more unsupported files; ingest --json lists them"] if more > 0 else lines


def _summary(report: IngestReport) -> str:
    kinds = ("added", "updated", "removed", "unchanged", "skipped")
    partial = f", {len(report.partial):,} not read whole" if report.partial else ""
    return ", ".join(f"{len(getattr(report, kind)):,} {kind}" for kind in kinds) + f"{partial}."


def _one_line(name: str) -> str:
    return name.replace("\n", "\\n")
