"""`doctor`, `compact`, `prune`, `reembed`, `export` and `import`."""

import argparse

from memory_rag.cli.options import (
    Commands,
    add_command,
    add_embedder,
    embedder_option,
    moment,
    open_memory,
    require_paths,
)
from memory_rag.cli.output import show_counts, show_result


def register(commands: Commands) -> None:
    parser = add_command(commands, "doctor", doctor, json=True)
    parser.add_argument("--repair", action="store_true", help="rebuild the indexes from the ledger, with no embedding")

    add_command(commands, "compact", compact, json=True)

    parser = add_command(commands, "prune", prune, user=True, json=True)
    parser.add_argument("--until", type=moment, required=True, metavar="DATE", help="erase what was said before it")
    parser.add_argument("--dry-run", action="store_true", help="count what would go, and change nothing")

    parser = add_command(commands, "reembed", reembed, json=True)
    parser.add_argument("embedder", metavar="MODEL", help="a sentence-transformers model, openai:MODEL, or none")

    parser = add_command(commands, "export", export, user=True, group="owns", json=True)
    parser.add_argument("file", metavar="FILE")

    parser = add_command(commands, "import", import_, user=True, json=True)
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--restore", action="store_true", help="also bring back what has been forgotten here")
    add_embedder(parser)


def doctor(arguments: argparse.Namespace) -> int:
    """Check the ledger and the indexes."""
    with open_memory(arguments) as memory:
        diagnosis = memory.doctor(repair=arguments.repair)
    recall = [f"Vector search finds {diagnosis.recall:.1%} of the closest passages."] if diagnosis.recall else []
    lines = [*diagnosis.repaired, *recall, *(diagnosis.problems or ["The store is sound."])]
    show_result(diagnosis, "\n".join(lines), arguments)
    return 1 if diagnosis.problems else 0


def compact(arguments: argparse.Namespace) -> None:
    """Erase from the disk all that was forgotten or replaced."""
    with open_memory(arguments) as memory:
        memory.compact()
        show_result(memory.status(), "Compacted.", arguments)


def prune(arguments: argparse.Namespace) -> None:
    """Erase old messages: every user's, or one user's."""
    with open_memory(arguments) as memory:
        counts = memory.prune(until=arguments.until, user=arguments.user, dry_run=arguments.dry_run)
    show_counts("Would erase" if arguments.dry_run else "Erased", counts, arguments)


def reembed(arguments: argparse.Namespace) -> None:
    """Convert the store to another embedder."""
    with open_memory(arguments) as memory:
        embedded = memory.reembed(progress=True, **embedder_option(arguments))
        name = memory.status().embedder
    text = f"Embedded {embedded:,} passages. The store now uses {name or 'keywords only'}."
    show_result({"embedder": name, "embedded": embedded}, text, arguments)


def export(arguments: argparse.Namespace) -> None:
    """Write everything, or one user's or group's data, to a JSON lines file."""
    with open_memory(arguments) as memory:
        show_counts("Exported", memory.export(arguments.file, user=arguments.user, group=arguments.group), arguments)


def import_(arguments: argparse.Namespace) -> None:
    """Add what an export holds: ours, ChatGPT's, Claude's, mem0's, or a coding agent's transcripts."""
    require_paths([arguments.file])
    with open_memory(arguments, create=True, **embedder_option(arguments)) as memory:
        counts = memory.import_(arguments.file, user=arguments.user, restore=arguments.restore, progress=True)
    show_counts("Imported", counts, arguments)
