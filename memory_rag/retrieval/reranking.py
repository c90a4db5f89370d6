"""A cross-encoder's opinion of the best candidates, as one more signal."""

from memory_rag.records import Hit
from memory_rag.retrieval.candidates import Pool
from memory_rag.store import passages
from memory_rag.store.catalog import KINDS, Floats
from memory_rag.store.ledger import Transaction

DEPTH = 30

_WEIGHT = 1.0
_QUERY_CHARS = 1_000
_LEAD_CHARS = 160


def shares(tx: Transaction, query: str, places: list[tuple[Pool, int]]) -> Floats:
    """The weighted share of each candidate, which is given by its pool and row."""
    from memory_rag.models.transformers import cross_encode

    pairs = [(_lead(pool, row), int(pool.catalog.ids[row])) for pool, row in places]
    hits = passages.hits(tx, list({number for pair in pairs for number in pair if number is not None}))
    shown = [_shown(hits[number], None if lead is None else hits[lead]) for lead, number in pairs]
    logits = cross_encode(query[:_QUERY_CHARS], shown)
    spread = logits - logits.min()
    weighted: Floats = _WEIGHT * spread / max(float(spread.max()), 1.0)
    return weighted


def _lead(pool: Pool, row: int) -> int | None:
    """The id of what was said just before a message. "For six years" means nothing without it."""
    catalog, before = pool.catalog, pool.catalog.previous[row]
    if catalog.kind[row] != KINDS.index("message") or before < 0 or not pool.allowed[before]:
        return None
    return int(catalog.ids[before])


def _shown(hit: Hit, lead: Hit | None) -> str:
    before = _said(lead.name, lead.text[-_LEAD_CHARS:]) if lead else None
    return "\n".join(filter(None, (before, hit.location.heading, hit.table_header, _said(hit.name, hit.text))))


def _said(name: str | None, text: str) -> str:
    return f"{name}: {text}" if name else text
