"""A user's sentences and facts with their scores, as arrays. Each is scored once, when a profile first needs it."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from memory_rag.errors import EmbedderError
from memory_rag.language.own_words import in_role_play, own_sentences, tells_secret
from memory_rag.people import scoring
from memory_rag.records import Hit, content_hash
from memory_rag.store.embedding import Active, Embedding
from memory_rag.store.indexes.arrays import Floats, Ints
from memory_rag.store.ledger import epochs, parts, vectors
from memory_rag.store.ledger import scores as stored_scores
from memory_rag.store.ledger.scores import Scored
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.store import Store

_BATCH = 256
_UNSAVED = 32  # In a running chat, so many sentences wait to be saved together: a commit costs more than scoring.
_CACHED_SCOPES = 256
_LOOKBACK = 60  # How many messages back the start of a role-play is looked for.


class _Waiting(NamedTuple):
    scored: Scored
    text: str
    is_fact: bool


@dataclass(frozen=True)
class Statements:
    """Those of one scope, in the order of their passages. Some of these passages may have gone since."""

    embedder_id: int
    """0 where plain word vectors stand in."""
    passage_id: Ints
    span: Ints
    data: Floats
    """For each: its scores, then its vector. It has spare rows at the end, so that adding one copies nothing."""
    through: int = 0
    """The last passage that has been looked at."""
    unsaved: tuple[Scored, ...] = ()
    shown: dict[int, Hit] = field(default_factory=dict)
    """By index, the sentences that a profile has read lately."""

    def score(self, column: str) -> Floats:
        return self.data[: len(self.passage_id), scoring.COLUMNS.index(column)]

    @property
    def matters(self) -> Floats:
        return self.data[: len(self.passage_id), len(scoring.KINDS) : len(scoring.COLUMNS)]

    @property
    def vectors(self) -> Floats:
        return self.data[: len(self.passage_id), len(scoring.COLUMNS) :]

    def extended(self, scored: Sequence[Scored]) -> "Statements":
        through = scored[-1].passage_id if scored else self.through
        if not (new := [one for one in scored if one.data]):
            return replace(self, through=through)
        rows, data, count = vectors.to_matrix([one.data for one in new]), self.data, len(self.passage_id)
        if count + len(new) > len(data):
            data = np.zeros((2 * (count + len(new)), rows.shape[1]), dtype=np.float32)
            data[:count, : self.data.shape[1]] = self.data[:count]
        data[count : count + len(new)] = rows
        ids, spans = [one.passage_id for one in new], [(one.start, one.stop) for one in new]
        return replace(
            self, passage_id=np.r_[self.passage_id, ids], span=np.vstack([self.span, spans]), data=data, through=through
        )


class Scorer:
    """Keeps the statements of the scopes in use up to date. Safe between threads."""

    def __init__(self, store: Store, embedding: Embedding) -> None:
        self.store, self.embedding = store, embedding
        self._weights: dict[str, Floats] = {}
        self._cache: OrderedDict[tuple[str, str, int], Statements] = OrderedDict()
        self._lock = threading.Lock()

    def statements(self, scope: str, *, plain: bool = False) -> Statements:
        """With no embedder, or one that fails, words stand in for vectors."""
        with suppress(EmbedderError):
            if not plain and (active := self.embedding.active()) and active.recorded.size:
                return self._updated(scope, active.recorded.id, lambda texts: self._embedded(active, scope, texts))
        return self._updated(scope, 0, scoring.plain_vectors)

    def _updated(self, scope: str, embedder_id: int, embed: Callable[[list[str]], Floats]) -> Statements:
        name, ledger = f"{embedder_id}/{scoring.version()}", self.store.ledger
        with ledger.read() as tx, self._lock:
            key = (name, scope, epochs.of(tx, scope))
            none = np.zeros((0, 2), dtype=np.int64)
            least = _UNSAVED if key in self._cache else 1
            known = self._cache.pop(key, None) or Statements(
                embedder_id, none[:, 0], none, np.zeros((0, len(scoring.COLUMNS)), np.float32)
            )
        while True:
            with ledger.read() as tx:
                known = known.extended(stored_scores.after(tx, name, scope, known.through))
                waiting = _sentences(tx, stored_scores.unscored(tx, scope, known.through, _BATCH))
            if not waiting:
                break
            scored = self._scored(waiting, name, embedder_id, embed)
            unsaved = () if self.store.read_only else (*known.unsaved, *scored)
            if len(unsaved) >= least:
                with ledger.write() as tx:
                    stored_scores.insert(tx, name, scope, unsaved)
                unsaved = ()
            known = replace(known.extended(scored), unsaved=unsaved)
        with self._lock:
            self._cache[key] = known
            while len(self._cache) > _CACHED_SCOPES:
                self._cache.popitem(last=False)
        return known

    def _scored(
        self, waiting: list[_Waiting], name: str, embedder_id: int, embed: Callable[[list[str]], Floats]
    ) -> list[Scored]:
        texts = list(dict.fromkeys(one.text for one in waiting if one.text))
        rows: dict[str, Floats] = {}
        if texts:
            embedded = embed(texts)
            scores = scoring.scores(texts, embedded, self._fitted(name, embedder_id, embed))
            rows = dict(zip(texts, np.hstack([scores, embedded]), strict=True))
        return [
            one._replace(data=vectors.to_bytes(rows[text]))
            if text and (fact or rows[text][0] >= scoring.RUNS_ON)
            else one
            for one, text, fact in waiting
        ]

    def _fitted(self, name: str, embedder_id: int, embed: Callable[[list[str]], Floats]) -> Floats:
        if name not in self._weights:
            with self.store.ledger.read() as tx:
                data = stored_scores.weights(tx, name)
            if data is None:
                data = vectors.to_bytes(scoring.fit(embed(scoring.examples()[0])))
                if not self.store.read_only:
                    with self.store.ledger.write() as tx:
                        stored_scores.save_weights(tx, name, embedder_id, data)
            self._weights[name] = vectors.to_matrix([data]).reshape(-1, len(scoring.COLUMNS))
        return self._weights[name]

    def _embedded(self, active: Active, scope: str, texts: list[str]) -> Floats:
        """A sentence that is a whole passage has its vector already."""
        with self.store.ledger.read() as tx:
            ready = vectors.known(tx, active.recorded.id, scope, [content_hash(text) for text in texts])
        if missing := [text for text in texts if content_hash(text) not in ready]:
            fresh = active.model.documents(missing, active.recorded.size)
            ready |= dict(zip(map(content_hash, missing), map(vectors.to_bytes, fresh), strict=True))
        return vectors.to_matrix([ready[content_hash(text)] for text in texts])


def _sentences(tx: Transaction, unscored: list[tuple[int, int]]) -> list[_Waiting]:
    """The spans to score with their text. A fact is one whole; a message that states nothing gives one empty span."""
    by_id = {part.id: part for part in parts.with_ids(tx, [part_id for _, part_id in unscored])}
    playing: dict[parts.Source, bool] = {}
    found = []
    for passage_id, part_id in unscored:
        part = by_id[part_id]
        if part.role != "user":
            spans = [] if tells_secret(part.text) else [(0, len(part.text))]
        else:
            if part.source not in playing:
                before = parts.of_source(tx, part.source, before=part.position, limit=_LOOKBACK, newest=True)
                playing[part.source] = in_role_play(one.text for one in before if one.role == "user")
            playing[part.source] = in_role_play([part.text], playing=playing[part.source])
            structured = isinstance(part.payload.get("content"), dict)
            spans = [] if playing[part.source] or structured else list(own_sentences(part.text))
        found += [
            _Waiting(Scored(passage_id, *span, b""), part.text[slice(*span)], part.role is None)
            for span in spans or [(0, 0)]
        ]
    return found
