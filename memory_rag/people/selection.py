"""What the selectors of `forget` match."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from memory_rag.chat.wire import strings_in
from memory_rag.checks import checked_name
from memory_rag.errors import InputError
from memory_rag.language.phrases import phrase_finder, statement_pattern
from memory_rag.language.words import content_terms
from memory_rag.models.chat_assembly import is_json
from memory_rag.people import reach
from memory_rag.people.facts import origins_of
from memory_rag.records import content_hash
from memory_rag.store import scopes
from memory_rag.store.ledger import files, orphans, parts, passages
from memory_rag.store.ledger.parts import Part
from memory_rag.store.ledger.transactions import Transaction

ITEMS = "langgraph/"
"""The folder of the documents that hold a key-value store's items. Unlike files, they are forgotten by a phrase."""

Stated = list[tuple[Part, list[tuple[int, int]]]]
"""The messages and summaries in which a selection's `statement` is made, each with the spans that make it."""


@dataclass(frozen=True, kw_only=True)
class Selection:
    """What to forget: all of one owner's that matches every selector."""

    user: str | None = None
    group: str | None = None
    source: str | tuple[str, ...] | None = None
    session: str | None = None
    fact: str | None = None
    message: str | None = None
    containing: str | None = None
    statement: str | None = None

    def __post_init__(self) -> None:
        named = {what: value for what, value in vars(self).items() if value is not None}
        if not named:
            raise InputError(f"Say what to forget: {'=, '.join(vars(self))}=.")
        for what, value in named.items():
            for one in value if what == "source" and isinstance(value, tuple) and value else [value]:
                checked_name(" ".join(one.split()) if what == "statement" and isinstance(one, str) else one, what)
        if self.statement and not self.has_only("statement", "session", "message"):
            raise InputError("statement= can be narrowed by session= or message=, and by nothing else.")
        if self.statement and not content_terms(self.statement):
            raise InputError(f"{self.statement!r} states nothing. Give the line as the profile shows it.")

    @property
    def scope(self) -> str:
        return (scopes.for_documents if self.source else scopes.personal)(self.user, self.group)

    @property
    def documents(self) -> list[tuple[str, str]]:
        """The scope and name of each document or folder that `source` selects."""
        if self.source is None or not self.has_only("source"):
            return []
        # Saved questions are never shared.
        owners = scopes.writable(None) if self.scope == scopes.SHARED else [self.scope]
        names = [self.source] if isinstance(self.source, str) else dict.fromkeys(self.source)
        return [(owner, name) for owner in owners for name in names]

    def has_only(self, *selectors: str) -> bool:
        """Whether no selector but these is given, apart from the owner."""
        return all(value is None or name in ("user", "group", *selectors) for name, value in vars(self).items())


@dataclass(frozen=True, kw_only=True)
class OldMessages(Selection):
    """At most `limit` of one user's messages from before `until`. It may be the user with no name."""

    until: datetime
    limit: int = 2**31

    def __post_init__(self) -> None:
        """The time is selector enough."""


def selected(tx: Transaction, selection: Selection, said: Stated) -> list[Part]:
    """The parts to delete. The records of the folders and empty conversations that match are deleted here.

    `said` is what `stating` gives.
    """
    scope, session = selection.scope, selection.session
    if isinstance(selection, OldMessages):
        found = parts.said_before(tx, scope, selection.until, selection.limit)
        old = {(part.source.name, part.uid) for part in found}
        drawn = ((fact, {(one.session, one.message) for one in origins_of(fact)}) for fact in parts.facts(tx, scope))
        return found + [fact for fact, origins in drawn if origins and origins <= old]
    if selection.source is not None:
        return [part for owner, name in selection.documents for part in _documents(tx, owner, name)]
    if selection.statement is not None:
        return _facts_stating(tx, selection, selection.statement, [part for part, _ in said])
    if selection.fact is not None:
        found = [] if selection.message else _fact(tx, scope, selection.fact, session)
    elif selection.message is not None:
        found = parts.with_uids(tx, scope, "message", [selection.message])
    elif selection.containing is not None:
        sources = (one for one in parts.sources(tx, scope) if one.kind != "document" or one.name.startswith(ITEMS))
        found = [part for source in sources for part in parts.of_source(tx, source)]
    else:
        return _everything(tx, scope) if session is None else _session(tx, scope, session)
    if selection.containing is not None:
        holds = phrase_finder(selection.containing)
        found = [part for part in found if holds(_words_of(part))]
    if session is not None and selection.fact is None:
        found = [part for part in found if session in _sessions_of(part)]
    gone = {(part.source.name, part.uid) for part in found if parts.is_message(part)}
    facts = parts.facts(tx, scope) if gone else []
    return found + [fact for fact in facts if any((one.session, one.message) in gone for one in origins_of(fact)[:1])]


def orphaned(tx: Transaction, selection: Selection, deleted: Sequence[Part]) -> list[Part]:
    """The answers that cite a vanished document which the selection names, or whose text a deleted document has."""
    documents = {(part.source.scope, part.source.name): part for part in deleted if part.source.kind == "document"}
    found = orphans.of_scope(tx, selection.scope) if selection.group and selection.has_only() else set()
    for scope, name in selection.documents:
        found |= orphans.among(tx, scope, [name] if (scope, name) in documents else [name, f"{name.rstrip('/')}/"])
    for (scope, _), document in documents.items():
        if orphans.exist(tx, scope):
            found |= orphans.among(tx, scope, _hashes(tx, document))
    return parts.with_ids(tx, sorted(found - {part.id for part in deleted}))


def _hashes(tx: Transaction, document: Part) -> Iterator[str]:
    yield content_hash(document.text)
    for one in passages.with_ids(tx, passages.of_parts(tx, [document.id])):
        yield content_hash(document.text[one.passage.location.start : one.passage.location.end])


def stating(tx: Transaction, selection: Selection) -> Stated:
    if selection.statement is None:
        return []
    pattern = statement_pattern(selection.statement)
    sessions = (one for one in parts.sources(tx, selection.scope, "message") if selection.session in (None, one.name))
    said = (part for one in sessions for part in parts.of_source(tx, one) if selection.message in (None, part.uid))
    return [(part, spans) for part in said if (spans := [found.span() for found in pattern.finditer(part.text)])]


def _facts_stating(tx: Transaction, selection: Selection, statement: str, said: Sequence[Part]) -> list[Part]:
    """The facts and summaries that hold a statement, and the facts that were drawn from it in other words."""
    pattern, terms = statement_pattern(statement), content_terms(statement)
    origins = {(part.source.name, part.uid) for part in said}
    return [part for part in said if part.role == "summary"] + [
        fact
        for fact in parts.facts(tx, selection.scope)
        if (selection.has_only("statement") and pattern.search(fact.text))
        or (terms & content_terms(fact.text) and any((one.session, one.message) in origins for one in origins_of(fact)))
    ]


def _words_of(part: Part) -> str:
    """All that a message, fact or item says: also in its tool arguments, attachments' names, key and topics."""
    if part.source.kind == "document":
        is_item = part.metadata.get("item") == part.source.name
        return _words_in([part.metadata, json.loads(part.text.rpartition("\n")[2])]) if is_item else ""
    calls, content = part.payload.get("tool_calls", ()), part.payload.get("content")
    arguments = [json.loads(call["arguments"]) if is_json(call["arguments"]) else call for call in calls]
    media = [{**one, "data": None} for one in content if isinstance(one, dict)] if isinstance(content, list) else []
    names = [one.get(key) for one in media for key in ("filename", "url")]
    return "\n".join(
        [part.text, *strings_in([part.metadata, arguments, names, content if isinstance(content, dict) else None])]
    )


def _words_in(value: object) -> str:
    """Keys and numbers too."""
    return "\n".join([json.dumps(value, ensure_ascii=False), *strings_in(value)])


def _sessions_of(part: Part) -> list[str]:
    return [part.source.name] if part.source.kind == "message" else [origin.session for origin in origins_of(part)]


def _documents(tx: Transaction, scope: str, name: str) -> list[Part]:
    """The document of this name or, failing that, every file of the folder or subfolder of this name."""
    names = [name]
    if parts.find_source(tx, scope, "document", name) is None:
        folder = name.rstrip("/")
        roots = [root.name for _, root in files.roots(tx, scope) if f"{folder}/".startswith(f"{root.name}/")]
        inside = [file for root in roots for file in files.of_root(tx, scope, root) if file.startswith(f"{folder}/")]
        files.keep_out(tx, scope, f"{folder}/" if inside else name)
        files.drop_root(tx, scope, folder)
        names += inside
    else:
        files.keep_out(tx, scope, name)
    files.drop_files(tx, scope, names)
    sources = (parts.find_source(tx, scope, "document", each) for each in names)
    return [part for source in sources if source for part in parts.of_source(tx, source)]


def _session(tx: Transaction, scope: str, session: str) -> list[Part]:
    source = parts.find_source(tx, scope, "message", session)
    return [*(_emptied(tx, source) if source else []), *reach.facts_from(tx, scope, session)]


def _fact(tx: Transaction, scope: str, uid: str, session: str | None) -> list[Part]:
    """A key or a current version takes the whole history along. A past or future version goes alone."""
    doomed = parts.with_uids(tx, scope, "fact", [uid])
    is_whole = not doomed or (not doomed[0].is_replaced() and doomed[0].time <= datetime.now(UTC))
    if not doomed and (keyed := parts.find_source(tx, scope, "fact", uid)):
        doomed = sorted((fact for fact in parts.of_source(tx, keyed) if "key" in fact.metadata), key=Part.is_replaced)
    if session is not None:
        doomed = [fact for fact in doomed if fact.payload.get("origin", {}).get("session") == session]
    return parts.of_source(tx, doomed[0].source) if doomed and is_whole and not doomed[0].is_replaced() else doomed


def _everything(tx: Transaction, scope: str) -> list[Part]:
    for name in ("", *(root.name for _, root in files.roots(tx, scope))):  # Notes of uploads have no root.
        files.drop_root(tx, scope, name)
    return [part for source in parts.sources(tx, scope) for part in _emptied(tx, source)]


def _emptied(tx: Transaction, source: parts.Source) -> list[Part]:
    """The parts of a source that is to go whole, name and all."""
    parts.set_recalled(tx, source, True)
    return [] if parts.drop_if_empty(tx, source) else parts.of_source(tx, source)
