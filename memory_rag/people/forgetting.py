"""Forgetting by user, document, session or fact."""

from memory_rag.errors import InputError
from memory_rag.people.facts import origins_of
from memory_rag.records import Counts, Origin
from memory_rag.store import scopes
from memory_rag.store.ledger import derived, erasures, files, parts
from memory_rag.store.ledger.parts import Part
from memory_rag.store.ledger.transactions import Ledger, Transaction


def forget(ledger: Ledger, user: str | None, source: str | None, session: str | None, fact: str | None) -> Counts:
    """Remove what matches every selector that is given."""
    if user is None and source is None and session is None and fact is None:
        raise InputError("Say what to forget: user=, source=, session= or fact=.")
    scope = scopes.personal(user)
    with ledger.write() as tx:
        stated: list[Part] = []
        if source is not None:
            doomed = _documents(tx, scopes.for_documents(user), source) if session is None and fact is None else []
        elif fact is not None:
            doomed = _fact(tx, scope, fact, session)
        elif session is not None:
            doomed = _session(tx, scope, session)
        else:
            doomed = _everything(tx, scope)
        if fact is not None:
            stated = [one for part in doomed for origin in origins_of(part) for one in _turn_of(tx, scope, origin)]
        whole = source is None and fact is None
        erasures.note(tx, "all" if whole else "some", scope, session if whole else None)
        summaries = derived.withdraw(tx, doomed, stated=stated, redact_in=scopes.writable(user))
        return derived.remove(tx, [*doomed, *summaries])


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
    for _, root in files.roots(tx, scope):
        files.drop_root(tx, scope, root.name)
    return [part for source in parts.sources(tx, scope) for part in _emptied(tx, source)]


def _emptied(tx: Transaction, source: parts.Source) -> list[Part]:
    """The parts of a source that is to go whole, name and all."""
    parts.set_recalled(tx, source, True)
    return [] if parts.drop_if_empty(tx, source) else parts.of_source(tx, source)
