"""Forgetting by owner, document, session, fact, message or phrase."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace

from memory_rag.chat.wire import strings_in
from memory_rag.checks import checked_name
from memory_rag.errors import InputError
from memory_rag.models.chat_assembly import is_json
from memory_rag.people.facts import origins_of
from memory_rag.records import Counts, Origin
from memory_rag.store import scopes
from memory_rag.store.ledger import derived, epochs, erasures, files, parts
from memory_rag.store.ledger.parts import Part
from memory_rag.store.ledger.transactions import Ledger, Transaction
from memory_rag.text.words import phrase_finder


@dataclass(frozen=True, kw_only=True)
class Selection:
    """What to forget: all of one owner's that matches every selector."""

    user: str | None = None
    group: str | None = None
    source: str | None = None
    session: str | None = None
    fact: str | None = None
    message: str | None = None
    containing: str | None = None

    def __post_init__(self) -> None:
        named = [checked_name(value, what) for what, value in vars(self).items() if value is not None]
        if not named:
            raise InputError("Say what to forget: user=, group=, source=, session=, fact=, message= or containing=.")

    @property
    def is_owner(self) -> bool:
        """Whether it is all that a user or a group has."""
        return (self.source, self.session, self.fact, self.message, self.containing) == (None,) * 5


class _DryRunError(Exception):
    """Rolls the transaction back."""


def forget(ledger: Ledger, selection: Selection, *, erasing: bool = False) -> Counts:
    """With `erasing`, the indexes that held any of it are given up in the same transaction."""
    with ledger.write() as tx:
        began, (counts, _) = tx.seq, _removed(tx, selection)
        if erasing:
            own = epochs.tag(tx.store_id, scopes.personal(selection.user, selection.group))
            epochs.start(tx, epochs.with_removals(tx, began) | {own}, tx.seq)
    return counts


def preview(ledger: Ledger, selection: Selection) -> tuple[Counts, list[Part]]:
    """What `forget` would count, and the parts that it would remove."""
    with suppress(_DryRunError), ledger.write() as tx:
        found = _removed(tx, selection)
        raise _DryRunError
    return found


def _removed(tx: Transaction, selection: Selection) -> tuple[Counts, list[Part]]:
    scope = scopes.personal(selection.user, selection.group)
    doomed = _selected(tx, scope, selection)
    ids = {part.id for part in doomed}
    chosen = doomed if selection.fact or selection.containing else []
    turns = (one for part in chosen for origin in origins_of(part) for one in _turn_of(tx, scope, origin))
    stated = list(
        {one.id: one for one in turns if one.id not in ids and (selection.fact or one.role == "user")}.values()
    )
    whole = replace(selection, session=None, user="any").is_owner
    erasures.note(tx, "all" if whole else "some", scope, selection.session if whole else None)
    redact_in = None if selection.group else scopes.writable(selection.user)  # Members' answers quote a group.
    return derived.remove(tx, [*doomed, *derived.withdraw(tx, doomed, stated=stated, redact_in=redact_in)]), doomed


def _selected(tx: Transaction, scope: str, selection: Selection) -> list[Part]:
    session = selection.session
    if selection.source is not None:
        alone = replace(selection, source=None, user="any").is_owner
        return _documents(tx, scopes.for_documents(selection.user, selection.group), selection.source) if alone else []
    if selection.fact is not None:
        found = [] if selection.message else _fact(tx, scope, selection.fact, session)
    elif selection.message is not None:
        found = parts.with_uids(tx, scope, "message", [selection.message])
    elif selection.containing is not None:
        sources = (source for source in parts.sources(tx, scope) if source.kind != "document")
        found = [part for source in sources for part in parts.of_source(tx, source)]
    else:
        return _everything(tx, scope) if session is None else _session(tx, scope, session)
    if selection.containing is not None:
        holds = phrase_finder(selection.containing)
        found = [part for part in found if holds(_words_of(part))]
    if session is not None and selection.fact is None:
        found = [part for part in found if session in _sessions_of(part)]
    said = {(part.source.name, part.uid) for part in found if parts.is_message(part)}
    facts = parts.facts(tx, scope) if said else []
    return found + [fact for fact in facts if any((one.session, one.message) in said for one in origins_of(fact)[:1])]


def _words_of(part: Part) -> str:
    """All that a message or a fact says, tool arguments, key and topics included."""
    beside = [
        part.metadata,
        [
            json.loads(call["arguments"]) if is_json(call["arguments"]) else call
            for call in part.payload.get("tool_calls", ())
        ],
    ]
    return "\n".join([part.text, *strings_in(beside)])


def _sessions_of(part: Part) -> list[str]:
    return [part.source.name] if part.source.kind == "message" else [origin.session for origin in origins_of(part)]


def withhold(ledger: Ledger, user: str | None, origin: Origin) -> None:
    """Keep a turn from every model. A request to forget repeats what is to be forgotten."""
    with ledger.write() as tx:
        derived.remove(tx, derived.withdraw(tx, [], stated=_turn_of(tx, scopes.personal(user), origin)))


def _documents(tx: Transaction, scope: str, name: str) -> list[Part]:
    """The document of this name or, failing that, every file of the folder or subfolder of this name."""
    names = [name]
    if parts.find_source(tx, scope, "document", name) is None:
        folder = name.rstrip("/")
        roots = [root.name for _, root in files.roots(tx, scope) if f"{folder}/".startswith(f"{root.name}/")]
        names += [file for root in roots for file in files.of_root(tx, scope, root) if file.startswith(f"{folder}/")]
        files.drop_root(tx, scope, folder)
    files.drop_files(tx, scope, names)
    sources = (parts.find_source(tx, scope, "document", each) for each in names)
    return [part for source in sources if source for part in parts.of_source(tx, source)]


def _session(tx: Transaction, scope: str, session: str) -> list[Part]:
    source = parts.find_source(tx, scope, "message", session)
    return [*(_emptied(tx, source) if source else []), *derived.facts_from(tx, scope, session)]


def _fact(tx: Transaction, scope: str, uid: str, session: str | None) -> list[Part]:
    """A current fact goes with its history, and an old version alone."""
    doomed = parts.with_uids(tx, scope, "fact", [uid])
    if not doomed and (keyed := parts.find_source(tx, scope, "fact", uid)):
        versions = [fact for fact in parts.of_source(tx, keyed) if "key" in fact.metadata]
        doomed = sorted(versions, key=lambda fact: fact.superseded_at is not None)
    if session is not None:
        doomed = [fact for fact in doomed if fact.payload.get("origin", {}).get("session") == session]
    return parts.of_source(tx, doomed[0].source) if doomed and doomed[0].superseded_at is None else doomed


def _turn_of(tx: Transaction, scope: str, origin: Origin) -> list[Part]:
    found = (
        one for one in parts.with_uids(tx, scope, "message", [origin.message]) if one.source.name == origin.session
    )
    return [part for message in found for part in parts.of_turn(tx, message.source, message.turn or "")]


def _everything(tx: Transaction, scope: str) -> list[Part]:
    for name in ("", *(root.name for _, root in files.roots(tx, scope))):  # Notes of uploads have no root.
        files.drop_root(tx, scope, name)
    return [part for source in parts.sources(tx, scope) for part in _emptied(tx, source)]


def _emptied(tx: Transaction, source: parts.Source) -> list[Part]:
    """The parts of a source that is to go whole, name and all."""
    parts.set_recalled(tx, source, True)
    return [] if parts.drop_if_empty(tx, source) else parts.of_source(tx, source)
