"""Facts and their versions. Of the versions under one key, the latest whose time has come is current."""

import enum
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from memory_rag.checks import MAX_FACT_CHARS, checked_metadata, checked_name, checked_text, checked_time
from memory_rag.errors import InputError, NotFoundError, OutOfDateError
from memory_rag.records import Fact, Origin, content_hash
from memory_rag.store import scopes
from memory_rag.store.ledger import erasures, parts
from memory_rag.store.ledger.parts import Part, Source
from memory_rag.store.store import Store
from memory_rag.store.writer import Write, Writer
from memory_rag.text.chunking import Passage
from memory_rag.text.layout import Document

_RESTATEMENTS_KEPT = 100


class Keep(enum.Enum):
    """`expires=` was left out, which differs from None."""

    AS_IT_IS = "as it is"


KEEP = Keep.AS_IT_IS


@dataclass(frozen=True)
class Statement:
    text: str
    topics: tuple[str, ...] | None
    """None keeps those of the version before."""
    time: datetime
    origin: Origin | None
    pinned: bool | None = None
    """None keeps that of the version before."""
    expires: datetime | Keep | None = KEEP
    since: int | None = None
    """The change number at which a model began to draw it from the user's words."""

    @classmethod
    def checked(
        cls,
        text: object,
        topics: Iterable[str] | None,
        time: object,
        origin: object,
        pinned: object = None,
        expires: object = KEEP,
    ) -> "Statement":
        words = checked_text(text, "A fact", MAX_FACT_CHARS).strip()
        if not words:
            raise InputError("A fact must not be empty.")
        if not isinstance(topics, Iterable | None):
            raise InputError(f"topics must be a list of names, not {type(topics).__name__}.")
        if not isinstance(origin, Origin | None):
            raise InputError(f"origin must be an Origin(session=, message=), not {type(origin).__name__}.")
        names = None if topics is None else [topics] if isinstance(topics, str) else topics
        unique = None if names is None else tuple(dict.fromkeys(checked_name(name, "A topic") for name in names))
        checked_metadata({"topics": unique, "origin": origin and _origin_to_json(origin)})
        if not isinstance(pinned, bool | None):
            raise InputError(f"pinned must be True or False, not {pinned!r}.")
        end = expires if isinstance(expires, Keep | None) else checked_time(expires, "expires")
        if time is not None and isinstance(end, datetime) and end <= checked_time(time):
            raise InputError("expires must be after the fact's time.")
        return cls(words, unique, datetime.now(UTC) if time is None else checked_time(time), origin, pinned, end)


def digest(text: str) -> str:
    return content_hash(" ".join(text.casefold().split()).rstrip(".!。"))


def remember(writer: Writer, scope: str, statement: Statement, key: str | None) -> Fact:
    cut = writer.cut(Document(statement.text))
    with writer.writing(scope, cut) as write:
        tx = write.tx
        same = [fact for fact in parts.facts(tx, scope, digest(statement.text)) if not fact.is_replaced()]
        loose = next((fact for fact in same if "key" not in fact.metadata), None)
        source = parts.find_source(tx, scope, "fact", key) if key else same[0].source if same else None
        if key and loose and source:
            write.supersede(loose, max(statement.time, loose.time))
        elif key and loose:
            source = parts.rename_source(tx, loose.source, key)
        uid = uuid.uuid4().hex
        source = source or parts.make_source(tx, scope, "fact", key or uid)
        # A key names the fact to correct. A model's spelling of what is known already corrects nothing.
        return _add_version(write, source, uid, key, statement, cut, exact=bool(key) and statement.since is None)


def update(writer: Writer, scope: str, fact_id: str, statement: Statement, *, dated: bool) -> Fact:
    """Unless it is `dated`, the update supersedes the fact even if that is dated in the future.

    A version that has been replaced takes only an update that is dated before its end.
    """
    cut = writer.cut(Document(statement.text))
    with writer.writing(scope, cut) as write:
        found = parts.with_uids(write.tx, scope, "fact", [fact_id])
        if not found:
            raise NotFoundError(f"There is no fact with the id {fact_id!r}.")
        if (end := found[0].superseded_at) and found[0].is_replaced() and not (dated and statement.time < end):
            raise OutOfDateError(
                f"The fact {fact_id!r} is out of date: a newer version has replaced it. "
                "List the facts again, and change that one."
            )
        if statement.expires is KEEP and not found[0].ended(statement.time):
            statement = replace(statement, expires=found[0].expires)
        statement = statement if dated else replace(statement, time=max(statement.time, found[0].time))
        return _add_version(write, found[0].source, uuid.uuid4().hex, None, statement, cut, exact=True)


def restore_passages(writer: Writer) -> None:
    """Make searchable the versions that hold until a future one, which formats 1 to 3 keep without passages."""
    with writer.store.ledger.read() as tx:
        found = parts.unsearchable_facts(tx)
    for fact in found:
        cut = writer.cut(Document(fact.text))
        with writer.writing(fact.source.scope, cut) as write:
            for unforgotten in parts.with_ids(write.tx, [fact.id]):
                write.index_fact(unforgotten, cut)


def listed(versions: Sequence[Part], *, history: bool, as_of: datetime | None, topic: str | None) -> list[Fact]:
    facts = [as_fact(part, as_of) for part in versions]
    if as_of or not history:
        facts = [fact for fact in facts if fact.time <= (as_of or datetime.now(UTC))]
    if not history:
        facts = [fact for fact in facts if fact.superseded_at is None or (as_of and fact.superseded_at > as_of)]
    return [fact for fact in facts if topic is None or topic in fact.topics]


def histories(store: Store, user: str | None, group: str | None = None) -> list[list[str]]:
    """The ids of each fact's versions, oldest first."""
    found: dict[int, list[str]] = {}
    with store.ledger.read() as tx:
        for part in parts.facts(tx, scopes.personal(user, group)):
            found.setdefault(part.source.id, []).append(part.uid or "")
    return list(found.values())


def origins_of(part: Part) -> list[Origin]:
    """Every message that stated this version."""
    stored = filter(None, [part.payload.get("origin"), *part.payload.get("also_from", ())])
    return [Origin(session=origin["session"], message=origin["message"]) for origin in stored]


def origins_to_json(origins: Sequence[Origin]) -> dict[str, object]:
    """The part of a fact's payload that `origins_of` reads."""
    stored = [_origin_to_json(origin) for origin in origins]
    return {key: value for key, value in {"origin": stored and stored[0], "also_from": stored[1:]}.items() if value}


def _origin_to_json(origin: Origin) -> dict[str, str]:
    return {"session": origin.session, "message": origin.message}


def as_fact(part: Part, as_of: datetime | None = None) -> Fact:
    now = datetime.now(UTC)
    end = part.ended(as_of or now)
    return Fact(
        id=part.uid or "",
        text=part.text,
        key=part.metadata.get("key"),
        time=part.time.astimezone(UTC),
        topics=tuple(part.metadata.get("topics", ())),
        origin=origins_of(part)[0] if "origin" in part.payload else None,
        superseded_at=end if end and end <= max(now, as_of or now, part.time) else None,
        pinned=part.payload.get("pinned", False),
        expires=part.expires,
    )


def _add_version(
    write: Write, source: Source, uid: str, key: str | None, statement: Statement, cut: list[Passage], *, exact: bool
) -> Fact:
    """With `exact`, other letter case, spacing or closing punctuation makes a new version."""
    tx, time = write.tx, statement.time
    if erasures.since(tx, statement.since, source.scope, statement.origin.session if statement.origin else None):
        raise InputError("What the fact was drawn from has been forgotten meanwhile.")
    versions = sorted(parts.of_source(tx, source), key=lambda version: (version.time, version.position))
    key = key or next((version.metadata["key"] for version in versions if "key" in version.metadata), None)
    before = next((version for version in reversed(versions) if version.time <= time), None)
    after = next((version for version in versions if version.time > time), None)
    standing = before if before and (before.superseded_at is None or before.superseded_at > time) else None
    if standing and standing.expires and standing.expires <= time:  # Said again after its expiry, it is a new version.
        write.supersede(standing, standing.expires)
        standing = None
    later = [said for said in _stated(standing) if said > time] if standing else []
    for twin in (standing, None if later else after):
        if twin and (twin.text == statement.text if exact else twin.digest == digest(statement.text)):
            if standing and twin is after:
                write.supersede(standing, time)
            return _restate(write, twin, key, statement)
    topics = statement.topics if statement.topics is not None else before.metadata.get("topics", ()) if before else ()
    part = Part(
        source=source,
        id=tx.number(),
        position=parts.last_position(tx, source) + 1,
        uid=uid,
        text=statement.text,
        time=time,
        superseded_at=standing.superseded_at if standing else after.time if after else None,
        digest=digest(statement.text),
        metadata=_metadata(key, topics),
        payload={"origin": _origin_to_json(statement.origin)} if statement.origin else {},
    )
    part = _pinned_and_dated(part, statement, pinned=bool(before and before.payload.get("pinned")))
    if standing and later:
        # It was said again after this newcomer's time, so the newcomer held only for a while in between.
        part = replace(part, superseded_at=later[0])
        earlier = replace(
            standing, id=tx.number(), position=part.position + 1, uid=uuid.uuid4().hex, superseded_at=time
        )
        parts.insert(tx, [part, _stated_at(earlier, _stated(standing)[: -len(later)])])
        write.index_fact(part, cut)
        write.index_fact(earlier, write.passages_of(standing))
        _rewrite(write, _stated_at(standing, later))
        return as_fact(part)
    parts.insert(tx, [part])
    if standing:
        write.supersede(standing, time)
    write.index_fact(part, cut)
    return as_fact(part)


def _restate(write: Write, twin: Part, key: str | None, statement: Statement) -> Fact:
    topics = dict.fromkeys([*twin.metadata.get("topics", ()), *(statement.topics or ())])
    part = _stated_at(replace(twin, metadata=_metadata(key, topics)), sorted({*_stated(twin), statement.time}))
    if statement.origin and statement.origin not in origins_of(twin):
        also = [*part.payload.get("also_from", ()), _origin_to_json(statement.origin)]
        part = replace(part, payload=part.payload | {"also_from": also})
    part = _pinned_and_dated(part, statement, pinned=twin.payload.get("pinned", False))
    if (part.time, part.metadata, part.expires) == (twin.time, twin.metadata, twin.expires):
        parts.update(write.tx, part)
    else:
        _rewrite(write, part)
    return as_fact(part)


def _pinned_and_dated(part: Part, statement: Statement, *, pinned: bool) -> Part:
    """The version with the statement's pin and expiry, where it gives them."""
    payload = {key: value for key, value in part.payload.items() if key != "pinned"}
    pinned = pinned if statement.pinned is None else statement.pinned
    expires = part.expires if isinstance(statement.expires, Keep) else statement.expires
    return replace(part, payload=payload | {"pinned": True} if pinned else payload, expires=expires)


def _rewrite(write: Write, part: Part) -> None:
    parts.update(write.tx, part)
    write.index_fact(part, write.passages_of(part))


def _stated(part: Part) -> list[datetime]:
    """The times at which a version was stated, in order. They place a version that arrives late."""
    return [part.time, *map(parts.moment, part.payload.get("restated", ()))]


def _stated_at(part: Part, times: list[datetime]) -> Part:
    restated = [parts.micros(time) for time in times[1:][-_RESTATEMENTS_KEPT:]]
    return replace(part, time=times[0], payload=part.payload | {"restated": restated})


def _metadata(key: str | None, topics: Iterable[str]) -> dict[str, object]:
    return {name: value for name, value in {"key": key, "topics": list(topics)}.items() if value}
