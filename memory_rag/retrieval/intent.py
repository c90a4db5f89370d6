"""A query resolved against the store: its vector, the speakers that it names, and the session that it means."""

from dataclasses import dataclass

import numpy as np

from memory_rag.errors import EmbedderError, InputError
from memory_rag.language import words
from memory_rag.language.question import is_only_talk
from memory_rag.models.embedder import WrongEmbedderError
from memory_rag.retrieval.query import Query
from memory_rag.store.embedding import Embedding
from memory_rag.store.indexes.arrays import Floats, Ints, Mask, is_in
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.indexes.rows import KINDS, ROLES
from memory_rag.store.ledger import parts
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.scopes import Partition
from memory_rag.store.store import Store

_EMBEDDED_CHARS = 8_000
_SITTING = 6 * 3_600_000_000  # Microseconds. Messages this far apart can still belong to one talk.
_DATE_WEIGHT = 0.25  # For words such as "last week": in an old message they meant another week.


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
    no_subject: bool
    """It names only a speaker or a period: "What did Priya say?", "What did I say last week?"."""

    def points_at(self, catalog: Catalog, rows: Ints) -> Mask:
        """The messages that the query asks for by their time or their speaker, whatever they say."""
        if self.ending is not None:
            fitting = is_in(catalog.ids[rows], self.ending)
        elif self.period:
            fitting = (catalog.time[rows] >= self.period[0]) & (catalog.time[rows] < self.period[1])
        elif self.no_subject:
            fitting = is_in(catalog.speaker[rows], [catalog.speakers.get(name, -1) for name in self.speakers])
        else:
            return np.zeros(len(rows), dtype=np.bool_)
        said: Mask = fitting & (catalog.kind[rows] == KINDS.index("message"))
        return said


def read_intent(store: Store, embedding: Embedding, query: Query) -> Intent:
    question, by_words = query.question, query.mode != "vector"
    # The view is closed before the query is embedded: an embedder may be slow, and an erasure waits for readers.
    with store.view(query.scopes[:1], keywords=False) as view:
        first_names = {name: words.query_terms(name)[:1] for own in view.catalogs for name in own.speakers if name}
        own = view.catalogs[0] if view.catalogs and by_words else None
        period = _period(view.tx, query, own) if by_words else None
        ending = own.ids[_last_session(view.tx, query, own)[-6:]] if own and question.resumes else None
    speakers = tuple(name for term in question.terms for name, first in first_names.items() if first == [term])
    date_terms = question.date_terms if period and own else frozenset()
    subject = {*question.terms} - date_terms - question.function_terms
    meaning, degraded = None, None
    try:
        meaning = _meaning(embedding, query, speakers)
    except EmbedderError as error:
        if not by_words or isinstance(error, WrongEmbedderError):
            raise
        degraded = f"Passages were found by keyword only. {error}"
    return Intent(
        query=query,
        terms={term: _DATE_WEIGHT if term in date_terms else 1.0 for term in question.terms if by_words},
        subject=subject,
        meaning=meaning,
        degraded=degraded,
        speakers=speakers,
        period=period,
        ending=ending,
        no_subject=ending is not None or bool(own and (speakers or period) and is_only_talk(subject, speakers)),
    )


def _period(tx: Transaction, query: Query, catalog: Catalog | None) -> tuple[int, int] | None:
    """In microseconds. "Last time" is the last six hours of the last session."""
    if named := query.question.period:
        return parts.micros(named[0]), parts.micros(named[1])
    if catalog and query.question.asks_last_session and len(times := catalog.time[_last_session(tx, query, catalog)]):
        return max(int(times.min()), int(times.max()) + 1 - _SITTING), int(times.max()) + 1
    return None


def _last_session(tx: Transaction, query: Query, catalog: Catalog) -> Ints:
    """The rows of the latest session other than the current one."""
    current = catalog.source[catalog.rows_of(parts.passages_of_uids(tx, query.exclude))]
    spoken = (catalog.kind == KINDS.index("message")) & (catalog.role != ROLES.index("summary")) & catalog.alive
    rows = np.flatnonzero(spoken & ~is_in(catalog.source, current))
    return (
        rows[catalog.source[rows] == catalog.source[rows[::-1][catalog.time[rows[::-1]].argmax()]]]
        if len(rows)
        else rows
    )


def _meaning(embedding: Embedding, query: Query, speakers: tuple[str, ...]) -> Meaning | None:
    if query.mode == "keyword" or not query.question.text.strip():
        return None
    active = embedding.active()
    if active is None and query.mode == "vector":
        raise InputError("This memory has no embedder, so mode='vector' cannot be used.")
    if active is None or active.recorded.size is None:  # There is no vector to compare with.
        return None
    question = query.question
    texts = [question.text, question.in_first_person(speakers)] if speakers else [question.text]
    each = active.model.queries([text[:_EMBEDDED_CHARS] for text in texts], active.recorded.size)
    vector, both = each[0], each.sum(axis=0)
    private = both / np.linalg.norm(both) if speakers else vector
    foreign = query.mode == "hybrid" and active.model.english_only and not question.is_english
    similarity = active.model.similarity_range
    return Meaning(active.recorded.id, {"shared": vector, "private": private}, None if foreign else similarity)
