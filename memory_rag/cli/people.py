"""The commands about people: what is known of them, and forgetting it. Also `why`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memory_rag.cli.options import (
    Commands,
    add_command,
    add_embedder,
    add_filters,
    add_model,
    embedder_option,
    filters,
    moment,
    open_memory,
    options_named,
    positive,
)
from memory_rag.cli.output import note, show, show_counts, show_json, show_list, show_result
from memory_rag.records import Explanation, Fact, Forgotten
from memory_rag.text.render import label

_SELECTORS = ("user", "group", "source", "session", "fact", "message", "containing", "statement")


def register(commands: Commands) -> None:
    parser = add_command(commands, "remember", remember, user=True, group="owns", json=True)
    parser.add_argument("text", metavar="TEXT")
    parser.add_argument("--key", help="what the fact is about; it supersedes the one with the same key")
    parser.add_argument("--topic", action="append", help="a topic to list it under")
    parser.add_argument("--time", type=moment, metavar="DATE", help="when it became true (default: now)")
    parser.add_argument("--pinned", action=argparse.BooleanOptionalAction, help="put it first in the profile")
    parser.add_argument("--expires", type=moment, metavar="DATE", help="when it becomes history")
    add_embedder(parser)

    parser = add_command(commands, "facts", facts, user=True, group="owns", json=True)
    parser.add_argument("--history", action="store_true", help="add the superseded ones")
    parser.add_argument("--as-of", type=moment, metavar="DATE", help="those that held at this time")
    parser.add_argument("--topic", help="only this topic")

    parser = add_command(commands, "profile", profile, user=True, group="reads", json=True)
    parser.add_argument("--max-tokens", type=positive, default=20_000, metavar="N", help="default: 20000")

    parser = add_command(commands, "learn", learn, user=True, json=True)
    parser.add_argument("--session", metavar="NAME", help="only this conversation")
    add_model(parser, "")

    add_command(commands, "users", users, json=True)
    add_command(commands, "groups", groups, json=True)
    add_command(commands, "sessions", sessions, user=True, json=True)

    parser = add_command(commands, "forget", forget, user=True, group="owns", json=True)
    parser.add_argument("--source", metavar="NAME", help="a document, or an ingested folder")
    parser.add_argument("--session", metavar="NAME", help="a conversation")
    parser.add_argument("--fact", metavar="ID", help="a fact, by its id or key")
    parser.add_argument("--message", metavar="ID", help="one message")
    parser.add_argument("--containing", metavar="PHRASE", help="all that holds it, but for documents")
    parser.add_argument("--statement", metavar="TEXT", help="a line of the profile; the rest of each message stays")
    parser.add_argument("--dry-run", action="store_true", help="count what would go, and change nothing")
    parser.add_argument(
        "--compact",
        action=argparse.BooleanOptionalAction,
        help="compact the whole store too; --no-compact leaves the bytes on the disk until `compact`",
    )

    parser = add_command(commands, "why", why, user=True, group="reads", json=True)
    parser.add_argument("query", metavar="QUERY")
    parser.add_argument("--expect", required=True, metavar="TEXT", help="words of the passage, or its source's name")
    parser.add_argument(
        "--max-tokens", type=positive, default=2000, metavar="N", help="the context's budget (default: 2000)"
    )
    parser.add_argument("--save", type=Path, metavar="FILE", help="append the case to a question file for eval")
    add_filters(parser)


def remember(arguments: argparse.Namespace) -> None:
    """Store a fact."""
    options = options_named(arguments, "user", "group", "key", "time", "pinned")
    expiry = {"expires": arguments.expires} if arguments.expires else {}
    with open_memory(arguments, create=True, **embedder_option(arguments)) as memory:
        fact = memory.remember(arguments.text, topics=arguments.topic, **options, **expiry)
    show_result(fact, _fact_line(fact), arguments)


def facts(arguments: argparse.Namespace) -> None:
    """List the facts."""
    with open_memory(arguments) as memory:
        found = memory.facts(**options_named(arguments, "user", "group", "history", "as_of", "topic"))
    show_list(found, _fact_line, arguments, "There are no facts.")


def profile(arguments: argparse.Namespace) -> None:
    """Show all that is known of a user."""
    with open_memory(arguments) as memory:
        found = memory.profile(user=arguments.user, groups=arguments.groups, max_tokens=arguments.max_tokens)
    if arguments.json:
        show_json(found)
    elif found:
        show(found.text)
    else:
        note("Nothing lasting is known of them yet." + " A user's profile needs --user." * (not arguments.user))


def learn(arguments: argparse.Namespace) -> None:
    """Have a model extract facts from the stored messages that it has not read."""
    from memory_rag.agent.agent import Agent

    if not arguments.model:
        arguments.usage_error("learn needs a chat model: --model NAME, or MEMORY_RAG_MODEL")
    with open_memory(arguments) as memory:
        agent = Agent(arguments.model, memory=memory, user=arguments.user, context_length=arguments.context_length)
        changes = agent.learn(session=arguments.session, progress=True)
    show_list(changes, lambda change: f"{change.action:<7}{_fact_line(change.fact)}", arguments, "No new facts.")


def users(arguments: argparse.Namespace) -> None:
    """List the users."""
    with open_memory(arguments) as memory:
        show_list(memory.users(), lambda name: " ".join(name.split()), arguments, "There are no users.")


def groups(arguments: argparse.Namespace) -> None:
    """List the groups."""
    with open_memory(arguments) as memory:
        show_list(memory.groups(), lambda name: " ".join(name.split()), arguments, "There are no groups.")


def sessions(arguments: argparse.Namespace) -> None:
    """List the conversations, the most recent first."""
    with open_memory(arguments) as memory:
        chats = [memory.conversation(name, user=arguments.user) for name in memory.conversations(user=arguments.user)]
        found = [
            {"session": chat.session, "messages": len(chat), "last": last.time, "summary": chat.summary}
            for chat in chats
            if (last := chat.last)
        ]
    show_list(found, _session_line, arguments, "There are no sessions.")


def forget(arguments: argparse.Namespace) -> None:
    """Remove a user, group, document, session, fact, message, phrase or statement, and what was derived from it."""
    selectors = options_named(arguments, *_SELECTORS)
    if all(value is None for value in selectors.values()):
        arguments.usage_error(f"say what to forget: --{', --'.join(_SELECTORS)}")
    with open_memory(arguments) as memory:
        counts = memory.forget(compact=arguments.compact, dry_run=arguments.dry_run, **selectors)
        if arguments.json or counts != Forgotten(changed=counts.changed) or not counts:
            show_counts("Would forget" if arguments.dry_run else "Forgot", counts, arguments)
        if counts.changed:
            verb = "Would change" if arguments.dry_run else "Changed"
            note(f"{verb} {counts.changed:,} that {'held' if arguments.statement else 'cite or repeat'} it.")
        if counts.pending:
            note(counts.pending)
    if not counts:
        note("Nothing matched. The commands sources, sessions and facts list the names; a user's need --user.")


def why(arguments: argparse.Namespace) -> None:
    """Explain why a query does not bring up a passage."""
    from memory_rag.memory import backend_of

    with open_memory(arguments) as memory:
        explanation = memory.why(
            arguments.query, arguments.expect, max_tokens=arguments.max_tokens, **filters(arguments)
        )
        column = backend_of(memory).source_or_phrase(arguments.expect, arguments.user, arguments.groups)
    show_result(explanation, "\n".join(_explanation_lines(explanation)), arguments)
    if arguments.save:
        from memory_rag.evaluate.datasets.questions import append_question

        append_question(arguments.save, arguments.query, user=arguments.user, **{column: arguments.expect})
        note(f"Saved to {arguments.save}.")


def _explanation_lines(explanation: Explanation) -> Iterator[str]:
    yield f"{explanation.stage.replace('_', ' ').capitalize()}. {explanation.detail}"
    if explanation.hit:
        yield f"\n{label(explanation.hit)}\n  {' '.join(explanation.hit.text.split())}"
    if explanation.signals:
        yield f"\n{'signal':<12}{'this':>8}{'first':>8}"
        for name, share in explanation.signals.items():
            if share or explanation.best_signals[name]:
                yield f"{name:<12}{share:>8.2f}{explanation.best_signals[name]:>8.2f}"


def _fact_line(fact: Fact) -> str:
    key = f"{fact.key}: " if fact.key else ""
    end = fact.superseded_at or fact.expires
    until = (f" (until {end.date()})" if end else "") + " (pinned)" * fact.pinned
    return " ".join(f"{fact.id} {fact.time.date()} {key}{fact.text}{until}".split())


def _session_line(session: dict[str, Any]) -> str:
    return (
        f"{session['last']:%Y-%m-%d %H:%M} {session['messages']:>6,} messages  {' '.join(session['session'].split())}"
    )
