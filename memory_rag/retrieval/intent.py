"""The first stage: what a query asks for, in words and in meaning, and of whom and when."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from memory_rag.errors import EmbedderError, InputError
from memory_rag.models.embedder import WrongEmbedderError
from memory_rag.retrieval.query import Query
from memory_rag.store.embedding import Embedding
from memory_rag.store.indexes.arrays import Floats, Ints, Mask
from memory_rag.store.indexes.catalog import KINDS, ROLES, Catalog
from memory_rag.store.ledger import parts
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.scopes import Partition
from memory_rag.store.store import Store
from memory_rag.text import dates, questions, words

_MAX_TERMS = 256
_EMBEDDED_CHARS = 8_000
_SITTING = 6 * 3_600_000_000  # Messages this many microseconds apart can still be one sitting.
_ENDING = 6
_DATE_WORDS = 0.25  # The weight of "last week" as words to match: in an old message they meant another week.


@dataclass(frozen=True)
class Meaning:
    """The query as the embedder sees it."""

    embedder_id: int
    vectors: dict[Partition, Floats]
    similarity: tuple[float, float] | None
    """The embedder's cosine for unrelated and for related texts. None if it does not know the query's language."""


@dataclass(frozen=True)
class Intent:
    query: Query
    terms: dict[str, float]
    """Each term with its weight in messages."""
    subject: set[str]
    """The terms that say what it is about: not those of a date, nor another language's "the" and "in"."""
    meaning: Meaning | None
    degraded: str | None
    """Why there is no `meaning`, where there should be one."""
    speakers: tuple[str, ...]
    """In the order in which the query names them."""
    period: tuple[int, int] | None
    ending: Ints | None
    """For "Where were we?": the ids of the passages that the last session ended with."""
    personal: bool
    asks_when: bool
    lists_sources: bool
    no_subject: bool
    """It names only a speaker or a period: "What did Priya say?", "What did I say last week?"."""

    def points_at(self, catalog: Catalog, rows: Ints) -> Mask:
        """The messages that the query asks for by their time or their speaker, whatever they say."""
        if self.ending is not None:
            fitting = np.isin(catalog.ids[rows], self.ending)
        elif self.period:
            fitting = (catalog.time[rows] >= self.period[0]) & (catalog.time[rows] < self.period[1])
        elif self.no_subject:
            fitting = np.isin(catalog.speaker[rows], [catalog.speakers.get(name, -1) for name in self.speakers])
        else:
            return np.zeros(len(rows), dtype=np.bool_)
        said: Mask = fitting & (catalog.kind[rows] == KINDS.index("message"))
        return said


def read_intent(store: Store, embedding: Embedding, query: Query) -> Intent:
    listing = questions.listing(query.text)
    in_listing = {*words.terms(listing)}
    found = [term for term in words.query_terms(query.text) if term not in in_listing] or words.query_terms(listing)
    found = found if len(found) <= _MAX_TERMS else found[: _MAX_TERMS // 2] + found[-_MAX_TERMS // 2 :]
    by_words = query.mode != "vector"
    # The view is closed before the query is embedded: an embedder may be slow, and an erasure waits for readers.
    with store.view(query.scopes[:1], keywords=False) as view:
        first_terms = {name: words.query_terms(name)[:1] for own in view.catalogs for name in own.speakers if name}
        own = view.catalogs[0] if view.catalogs and by_words else None
        period = _period(view.tx, query, own) if by_words else None
        ending = (
            own.ids[_last_session(view.tx, query, own)[-_ENDING:]] if own and questions.resumes(query.text) else None
        )
    speakers = tuple(name for term in found for name, first in first_terms.items() if first == [term])
    dated = (
        {*found} & {*words.terms(dates.phrase(query.text, query.now) or questions.last_talk(query.text))}
        if period and own
        else set()
    )
    subject = {*found} - dated - words.function_terms(query.text)
    only_talk = subject <= {*words.terms(" ".join([questions.TALK_WORDS, *speakers]))}
    meaning, degraded = None, None
    try:
        meaning = _meaning(embedding, query, speakers)
    except EmbedderError as error:
        if not by_words or isinstance(error, WrongEmbedderError):
            raise
        degraded = f"Passages were found by keyword only. {error}"
    return Intent(
        query=query,
        terms={term: _DATE_WORDS if term in dated else 1.0 for term in found if by_words},
        subject=subject,
        meaning=meaning,
        degraded=degraded,
        speakers=speakers,
        period=period,
        ending=ending,
        personal=bool(view.catalogs) and questions.is_personal(query.text),
        asks_when=by_words and questions.asks_when(query.text),
        lists_sources=bool(listing),
        no_subject=ending is not None or (by_words and bool(own and (speakers or period)) and only_talk),
    )


def _period(tx: Transaction, query: Query, catalog: Catalog | None) -> tuple[int, int] | None:
    """The time that the query names. "Last time" is the last sitting of the last session."""
    if named := dates.period(query.text, query.now):
        return parts.micros(named[0]), parts.micros(named[1])
    if (
        not catalog
        or not questions.last_talk(query.text)
        or not len(times := catalog.time[_last_session(tx, query, catalog)])
    ):
        return None
    return max(int(times.min()), int(times.max()) + 1 - _SITTING), int(times.max()) + 1


def _last_session(tx: Transaction, query: Query, catalog: Catalog) -> Ints:
    """The rows of the latest session but the one in hand."""
    in_hand = catalog.source[catalog.rows_of(parts.passages_of_uids(tx, query.exclude))]
    spoken = (catalog.kind == KINDS.index("message")) & (catalog.role != ROLES.index("summary")) & catalog.alive
    rows = np.flatnonzero(spoken & ~np.isin(catalog.source, in_hand))
    return (
        rows[catalog.source[rows] == catalog.source[rows[::-1][catalog.time[rows[::-1]].argmax()]]]
        if len(rows)
        else rows
    )


def _meaning(embedding: Embedding, query: Query, speakers: tuple[str, ...]) -> Meaning | None:
    if query.mode == "keyword" or not query.text.strip():
        return None
    active = embedding.active()
    if active is None and query.mode == "vector":
        raise InputError("This memory has no embedder, so mode='vector' cannot be used.")
    if active is None or active.recorded.size is None:  # There is no vector to compare with.
        return None
    text = query.text[:_EMBEDDED_CHARS]
    vector = private = active.model.query(text, active.recorded.size)
    if speakers:
        with suppress(EmbedderError):
            both = vector + active.model.query(_in_first_person(text, speakers), active.recorded.size)
            private = both / np.linalg.norm(both)
    foreign = query.mode == "hybrid" and active.model.english_only and not words.seems_english(query.text)
    similarity = active.model.similarity_range
    return Meaning(active.recorded.id, {"shared": vector, "private": private}, None if foreign else similarity)


def _in_first_person(text: str, speakers: tuple[str, ...]) -> str:
    """Ben never says "Ben's dog"; only those who talk to him do."""
    names = sorted({form for name in speakers for form in (name, name.split()[0])}, key=len, reverse=True)
    pattern = rf"(?i)\b(?:{'|'.join(map(re.escape, names))})\b(['’]s)?"
    return re.sub(pattern, lambda found: "my" if found[1] else "I", text)
