"""Naming the stage of retrieval that lost an expected passage."""

from collections.abc import Callable
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np

from memory_rag.errors import InputError
from memory_rag.records import Explanation, Hits
from memory_rag.retrieval import lookup, search, signals
from memory_rag.retrieval.packing import Packer
from memory_rag.retrieval.query import Query
from memory_rag.retrieval.ranking import Ranking
from memory_rag.retrieval.search import retrieve
from memory_rag.store.embedding import Embedding
from memory_rag.store.indexes.arrays import Ints, is_in
from memory_rag.store.indexes.catalog import Catalog
from memory_rag.store.ledger import files, parts, passages
from memory_rag.store.ledger.parts import Part
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.store import Store
from memory_rag.text.render import label

_DEEP = 1_000


def explain(
    store: Store, embedding: Embedding, query: Query, expected: str, k: int, packer: Callable[[Ranking], Packer]
) -> Explanation:
    if not expected.strip():
        raise InputError("Give the words that you expected to find, or the name of their source.")
    with store.view(query.scopes) as view:
        holding = [(catalog, lookup.rows(view.tx, catalog, expected)) for catalog in view.catalogs]
        ids = [number for catalog, rows in holding for number in catalog.ids[rows].tolist()]
        if not ids:
            unindexed = lookup.unindexed(view.tx, query.scopes, expected)
            return _unindexed(unindexed) if unindexed else _unstored(view.tx, query, expected)
        if filtered := _filtered_out(view.tx, query, [(catalog, rows) for catalog, rows in holding if len(rows)]):
            return filtered
    with retrieve(store, embedding, query, k) as ranking:
        if found := _placed(ranking, ids):
            return _judged(ranking, *found, packer(ranking), k)
        if "copy" in ranking.signals and ranking.signals["copy"][is_in(ranking.ids, ids)].any():
            detail = "Another document has the same passage, and is shown in its place. Name this one in `sources`."
            return Explanation(stage="ranked_too_low", detail=detail)
    with retrieve(store, embedding, query, _DEEP) as ranking:
        if found := _placed(ranking, ids):
            return replace(
                found[1], detail=f"It is not among the candidates; a deeper search ranks it {found[1].rank}."
            )
        detail = f"It shares too little with the query to be among the best {_DEEP:,} candidates."
        return Explanation(stage="ranked_too_low", detail=detail, hit=passages.hits(ranking.tx, ids[:1]).get(ids[0]))


def with_signals(store: Store, embedding: Embedding, query: Query, k: int) -> tuple[Hits, list[dict[str, float]]]:
    """The best hits, and for each what every signal gave it."""
    with retrieve(store, embedding, query, k) as ranking:
        return ranking.top(k), [_signals(ranking, entry) for entry in ranking.order[:k].tolist()]


def _signals(ranking: Ranking, entry: int) -> dict[str, float]:
    """What each signal and each step gave the entry, even if that is nothing."""
    names = [*signals.WEIGHTS, *(step.__name__ for step in search.STEPS)]
    return dict.fromkeys(names, 0.0) | {
        name: round(float(shares[entry]), 4) for name, shares in ranking.signals.items()
    }


def _filtered_out(tx: Transaction, query: Query, holding: list[tuple[Catalog, Ints]]) -> Explanation | None:
    """None if any of the rows passes the filters."""
    verdicts = [{name: mask[rows] for name, mask in query.filters(tx, catalog).items()} for catalog, rows in holding]
    if any(np.all(list(passing.values()), axis=0).any() for passing in verdicts):
        return None
    if all("expiry" in passing and not passing["expiry"].any() for passing in verdicts):
        return Explanation(stage="superseded", detail="That fact has ended. facts(history=True) still lists it.")
    catalog, (row, *_) = holding[0]
    failed = ", ".join(name for name, passing in verdicts[0].items() if not passing[0])
    (hit,) = passages.hits(tx, [int(catalog.ids[row])]).values()
    return Explanation(stage="filtered_out", detail=f"It is stored, but does not pass the filter: {failed}.", hit=hit)


def _unindexed(part: Part) -> Explanation:
    if part.superseded_at:
        detail = f"That fact was superseded on {part.superseded_at.date()}. facts(history=True) still lists it."
        return Explanation(stage="superseded", detail=detail)
    where = f"It is in the conversation {part.source.name!r}"
    if part.payload.keys() & parts.CITING:
        return Explanation(stage="superseded", detail=f"{where}, in an answer whose sources have changed or gone.")
    detail = (
        f"{where} but kept out of recall: as tool or system text, by remember_exchange=False, or with a forgotten fact."
    )
    return Explanation(stage="filtered_out", detail=detail)


def _unstored(tx: Transaction, query: Query, expected: str) -> Explanation:
    """A skipped file's text is unknown, so any file that could hold text is a suspect, the best-named first."""
    skipped = [file for scope in query.scopes for file in files.not_read_whole(tx, scope)]
    named = [file for file in skipped if lookup.is_name_of(expected, file.name)]
    asked = f"{query.question.text[:200]} {expected[:200]}".casefold()
    skipped.sort(
        key=lambda file: (
            -SequenceMatcher(None, file.name.rpartition("/")[2].casefold(), asked).find_longest_match().size
        )
    )
    suspects = named or [file for file in skipped if file.reason != "unsupported" and not _is_empty(file)]
    if suspects:
        listed = "; ".join(f"{file.name} ({file.reason or 'partial'}: {file.detail})" for file in suspects[:5])
        lead = (
            "That file was skipped"
            if named
            else "No stored text holds it. It may be in a file that was skipped or not read whole"
        )
        return Explanation(stage="file_skipped", detail=f"{lead}: {listed}")
    others = f" {len(skipped)} empty or unsupported files were skipped, such as {skipped[0].name}." if skipped else ""
    return Explanation(
        stage="never_stored", detail=f"Nothing that you can read holds those words or has that name.{others}"
    )


def _is_empty(file: files.FileState) -> bool:
    return file.signature.startswith("0:")


def _placed(ranking: Ranking, ids: list[int]) -> tuple[int, Explanation] | None:
    """The best-ranked of the passages: its entry, and its standing."""
    places = np.flatnonzero(is_in(ranking.ids[ranking.order], ids))
    if not len(places):
        return None
    entry, first = int(ranking.order[places[0]]), int(ranking.order[0])
    return entry, Explanation(
        stage="ranked_too_low",
        detail="",
        hit=ranking.hits(np.array([entry]))[0],
        rank=int(places[0]) + 1,
        signals=_signals(ranking, entry),
        best_signals=_signals(ranking, first),
    )


def _judged(ranking: Ranking, entry: int, standing: Explanation, packer: Packer, k: int) -> Explanation:
    packer.pack()
    rank, shown = standing.rank or 0, packer.holds(int(ranking.pool[entry]), int(ranking.row[entry]))
    if rank > k:
        also = " The context holds it all the same." if shown else ""
        return replace(standing, detail=f"It ranks {rank}, and search returns the first {k}.{also}")
    if shown:
        led = ranking.hits(ranking.via[[entry]])[0] if ranking.via[entry] >= 0 else None
        hop = f" A second hop reached it, by a name in another passage: {label(led)}." if led else ""
        return replace(standing, stage="found", detail=f"It ranks {rank} and is in the context.{hop}")
    if packer.is_hidden(int(ranking.pool[entry]), int(ranking.row[entry])):
        detail = f"It ranks {rank}, but is kept back: it is private or not the user's own, and does not bear on this."
        return replace(standing, stage="judged_irrelevant", detail=detail)
    if entry not in packer.entries:
        detail = f"It ranks {rank}, but is too far from the query in meaning and wording to go into the context."
        return replace(standing, stage="judged_irrelevant", detail=detail)
    detail = f"It ranks {rank} and is relevant, but other passages go first in the {packer.budget:,} tokens."
    return replace(standing, stage="cut_by_budget", detail=detail)
