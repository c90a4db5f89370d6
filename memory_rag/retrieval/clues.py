"""Reading a query: its terms, and whom and what time it asks about."""

from dataclasses import dataclass

import numpy as np

from memory_rag.retrieval.query import Query
from memory_rag.store import parts
from memory_rag.store.catalog import KINDS, Catalog, Ints, Mask
from memory_rag.store.ledger import Transaction
from memory_rag.store.store import View
from memory_rag.text import dates, questions, words

_MAX_TERMS = 256
_SITTING = 6 * 3_600_000_000
_DATE_WORDS = 0.25
"""What "last week" in the query counts for as words in a message, where it mostly meant another week."""


@dataclass(frozen=True)
class Clues:
    """What the query says besides its terms."""

    speakers: tuple[str, ...]
    """In the order in which it names them."""
    period: tuple[int, int] | None
    vector_trust: float
    personal: bool = False
    asks_when: bool = False
    bare: bool = False
    """It names a speaker or a period, and no subject."""

    def point_at(self, catalog: Catalog, rows: Ints) -> Mask:
        """The messages that need match nothing else: "What did I say last week?", "What did Priya say?"."""
        if self.period:
            fitting = (catalog.time[rows] >= self.period[0]) & (catalog.time[rows] < self.period[1])
        elif self.bare:
            fitting = np.isin(catalog.speaker[rows], [catalog.speakers.get(name, -1) for name in self.speakers])
        else:
            return np.zeros(len(rows), dtype=np.bool_)
        said: Mask = fitting & (catalog.kind[rows] == KINDS.index("message"))
        return said


def read(view: View, query: Query, trust: float) -> tuple[dict[str, float], Clues]:
    """The query's terms with their weights in messages, and its other clues."""
    found = words.query_terms(query.text)
    terms = dict.fromkeys(
        found if len(found) <= _MAX_TERMS else found[: _MAX_TERMS // 2] + found[-_MAX_TERMS // 2 :], 1.0
    )
    private = [catalog for catalog in view.catalogs if catalog.shelf == "private"]
    names = {name: words.query_terms(name)[:1] for catalog in private for name in catalog.speakers if name}
    speakers = tuple(name for term in terms for name, first in names.items() if first == [term])
    personal = bool(private) and questions.is_personal(query.text)
    if query.mode == "vector":
        return {}, Clues(speakers, None, 1.0, personal)
    period = _period(view.tx, query, private[0]) if private else None
    dated = terms.keys() & words.terms(dates.phrase(query.text, query.now)) if period else set()
    terms |= dict.fromkeys(dated, _DATE_WORDS)
    bare = bool(speakers or period) and terms.keys() <= {
        *dated,
        *words.terms(" ".join([questions.TALK_WORDS, *speakers])),
    }
    return terms, Clues(speakers, period, trust, personal, questions.asks_when(query.text), bare)


def _period(tx: Transaction, query: Query, catalog: Catalog) -> tuple[int, int] | None:
    """The time that the query names. "Last time" is the last sitting of the latest session but the one in hand."""
    if named := dates.period(query.text, query.now):
        return parts.micros(named[0]), parts.micros(named[1])
    if not questions.means_last_talk(query.text):
        return None
    in_hand = catalog.source[catalog.rows_of(parts.passages_of_uids(tx, query.exclude))]
    rows = np.flatnonzero((catalog.kind == KINDS.index("message")) & ~np.isin(catalog.source, in_hand))
    if not len(rows):
        return None
    last = rows[catalog.time[rows].argmax()]
    end = int(catalog.time[last]) + 1
    return max(int(catalog.time[rows[catalog.source[rows] == catalog.source[last]]].min()), end - _SITTING), end
