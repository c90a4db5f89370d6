"""A user's sentences and facts with their scores, as arrays. Each is scored once, and the scores are stored."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from memory_rag.errors import EmbedderError, StoreError
from memory_rag.language import cues
from memory_rag.language.detection import seems_english
from memory_rag.language.own_words import Sentence, in_role_play, telling_sentences, tells_secret
from memory_rag.language.question import is_request
from memory_rag.people import scoring
from memory_rag.people.scoring import YES
from memory_rag.progress import progress_bar
from memory_rag.records import content_hash
from memory_rag.store import scopes
from memory_rag.store.embedding import Active, Embedding
from memory_rag.store.indexes.arrays import Floats, Ints
from memory_rag.store.ledger import epochs, parts, vectors
from memory_rag.store.ledger import scores as stored_scores
from memory_rag.store.ledger.scores import Scored
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.store import Store

COLUMNS = (
    "borrowed",  # It reads as biography, but is pasted, written for someone else, or not meant.
    "foreign",  # It is in a language that the embedder does not read, so its scores say little.
    *scoring.COLUMNS,
)

_BATCH = 256
_WAITING = 8  # A write scores the waiting messages once there are so many. Fewer are left to the next request.
_WORTH_KEEPING = 0.2  # A sentence that is no statement is kept only if it may have to be withheld.
_CACHED_SCOPES, _CACHED_TEXTS = 256, 2_000
_LOOKBACK = 60  # How many messages back the start of a role-play is looked for.

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Classifier(NamedTuple):
    name: str
    embedder_id: int
    """0 where plain word vectors stand in."""
    english_only: bool
    embed: Callable[[list[str]], Floats]
    weights: Callable[[], Floats]

    def scores(self, texts: list[str], embedded: Floats | None = None) -> list[dict[str, float]]:
        rows = scoring.scores(texts, self.embed(texts) if embedded is None else embedded, self.weights())
        return [dict(zip(scoring.COLUMNS, row, strict=True)) for row in rows.tolist()]


@dataclass(frozen=True)
class Statements:
    """Those of one scope, in the order of their passages. Some of these passages may have gone since."""

    passage_id: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    span: Ints = field(default_factory=lambda: np.zeros((0, 2), dtype=np.int64))
    data: Floats = field(default_factory=lambda: np.zeros((0, len(COLUMNS)), np.float32))
    """For each: its scores, then its vector. It has spare rows at the end, so that adding one copies nothing."""
    through: int = 0
    """The last passage that has been looked at."""
    _read: dict[int, parts.Part] = field(default_factory=dict)

    def score(self, column: str) -> Floats:
        return self.data[: len(self.passage_id), COLUMNS.index(column)]

    @property
    def matters(self) -> Floats:
        return self.data[: len(self.passage_id), len(COLUMNS) - len(scoring.MATTERS) : len(COLUMNS)]

    @property
    def vectors(self) -> Floats:
        return self.data[: len(self.passage_id), len(COLUMNS) :]

    def read(self, tx: Transaction, indexes: Sequence[int], part_ids: Ints) -> list[parts.Part]:
        """The message or fact of each of these statements. A message's text stays as it is while its passage lives."""
        wanted = [(int(self.passage_id[at]), int(part_ids[at])) for at in indexes]
        found = {part_id: part for passage, part_id in wanted if (part := self._read.get(passage))}
        if missing := [part_id for _, part_id in wanted if part_id not in found]:
            found |= {part.id: part for part in parts.with_ids(tx, missing)}
            if len(self._read) > _CACHED_TEXTS:
                self._read.clear()
            self._read.update({passage: found[part_id] for passage, part_id in wanted if found[part_id].role})
        return [found[part_id] for _, part_id in wanted]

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
        passage_id, span = np.r_[self.passage_id, ids], np.vstack([self.span, spans])
        return replace(self, passage_id=passage_id, span=span, data=data, through=through)


class Scorer:
    """Scores what users say, and keeps the statements of the scopes in use. Safe between threads."""

    def __init__(self, store: Store, embedding: Embedding) -> None:
        self.store, self.embedding = store, embedding
        self._weights: dict[str, Floats] = {}
        self._cache: OrderedDict[tuple[str, str, int], Statements] = OrderedDict()
        self._lock = threading.Lock()

    def using(self, scope: str, work: Callable[[Classifier], Result], *, plain: bool) -> Result:
        """Do work with the classifier. With no embedder, one that fails, or if `plain`, words stand in for vectors."""
        with suppress(EmbedderError):  # The search warns of it.
            return work(self._classifier(scope, plain=plain))
        return work(self._classifier(scope, plain=True))

    def _classifier(self, scope: str, *, plain: bool = False) -> Classifier:
        active = None if plain else self.embedding.active()
        active = active if active and active.recorded.size else None
        number = active.recorded.id if active else 0
        name = f"{number}/{scoring.version()}"

        def embed(texts: list[str]) -> Floats:
            return self._embedded(active, scope, texts) if active else scoring.plain_vectors(texts)

        english_only = not active or active.model.english_only
        return Classifier(name, number, english_only, embed, lambda: self._fitted(name, number, embed))

    def statements(self, scope: str, classifier: Classifier) -> Statements:
        with self.store.ledger.read() as tx:
            key = (classifier.name, scope, epochs.of(tx, scope))
            with self._lock:
                known = self._cache.pop(key, None) or Statements()
            known = known.extended(stored_scores.after(tx, classifier.name, scope, known.through))
        for scored in self._scoring(scope, classifier, known.through):
            known = known.extended(scored)
        with self._lock:
            self._cache[key] = known
            while len(self._cache) > _CACHED_SCOPES:
                self._cache.popitem(last=False)
        return known

    def after_write(self, scope: str) -> None:
        """Keep the backlog short. The write has succeeded, so a failure here only puts the scoring off."""
        with suppress(EmbedderError, StoreError):
            self._catch_up(scope, _WAITING, lambda count: None)

    def score_all(self, progress: bool) -> None:
        """Leave no backlog for any user, as after an import."""
        with self.store.ledger.read() as tx:
            owners = [None, *parts.owners(tx, scopes.USER)]
        try:
            with progress_bar("Reading for the profile", None, "message", progress) as bar:
                for owner in owners:
                    self._catch_up(scopes.personal(owner), 1, bar.update)
        except EmbedderError as error:
            log.warning("%s The messages are stored; the next request reads them for the profile.", error)

    def _catch_up(self, scope: str, least: int, advance: Callable[[int], object]) -> None:
        classifier = self._classifier(scope)
        with self.store.ledger.read() as tx:
            through = stored_scores.last(tx, classifier.name, scope)
            is_due = len(stored_scores.unscored(tx, scope, through, least)) == least
            is_due &= classifier.embedder_id == tx.embedder_id and scopes.group_of(scope) is None
        for scored in self._scoring(scope, classifier, through) if is_due else ():
            advance(len({one.passage_id for one in scored}))

    def _scoring(self, scope: str, classifier: Classifier, through: int) -> Iterator[list[Scored]]:
        """Score and save what lies past a passage, batch by batch."""
        while True:
            with self.store.ledger.read() as tx:
                waiting = _sentences(tx, stored_scores.unscored(tx, scope, through, _BATCH))
            if not waiting:
                return
            scored = _scored(waiting, classifier)
            if not self.store.read_only:
                with self.store.ledger.write() as tx:
                    stored_scores.insert(tx, classifier.name, scope, scored)
            through = scored[-1].passage_id
            yield scored

    def _fitted(self, name: str, embedder_id: int, embed: Callable[[list[str]], Floats]) -> Floats:
        if name not in self._weights:
            with self.store.ledger.read() as tx:
                data = stored_scores.weights(tx, name)
            if data is None:
                data = vectors.to_bytes(scoring.fit(embed))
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


class _Waiting(NamedTuple):
    passage_id: int
    part: parts.Part
    sentences: list[Sentence]


def _sentences(tx: Transaction, unscored: list[tuple[int, int]]) -> list[_Waiting]:
    """The sentences to score. A fact is one whole."""
    by_id = {part.id: part for part in parts.with_ids(tx, [part_id for _, part_id in unscored])}
    playing: dict[parts.Source, bool] = {}
    found = []
    for passage_id, part_id in unscored:
        part = by_id[part_id]
        if part.role != "user":
            sentences = [Sentence(0, len(part.text), "secret" if tells_secret(part.text) else "statement")]
        else:
            if part.source not in playing:
                before = parts.of_source(tx, part.source, before=part.position, limit=_LOOKBACK, newest=True)
                playing[part.source] = in_role_play(one.text for one in before if one.role == "user")
            playing[part.source] = in_role_play([part.text], playing=playing[part.source])
            sentences = [] if isinstance(part.payload.get("content"), dict) else list(telling_sentences(part.text))
            if playing[part.source]:
                sentences = [one._replace(kind="borrowed") if one.kind == "statement" else one for one in sentences]
        found.append(_Waiting(passage_id, part, sentences))
    return found


def _scored(waiting: list[_Waiting], classifier: Classifier) -> list[Scored]:
    """A row for each sentence that is worth keeping. A message with none gets an empty one, to mark it as read."""
    texts = list({one.part.text[start:stop]: 0 for one in waiting for start, stop, _ in one.sentences})
    embedded = classifier.embed(texts) if texts else np.zeros((0, 0), np.float32)
    by_text = dict(
        zip(texts, zip(classifier.scores(texts, embedded) if texts else [], embedded, strict=True), strict=True)
    )
    found = []
    for passage_id, part, sentences in waiting:
        kept, handed_over = [], False
        for start, stop, kind in sentences:
            scores, vector = by_text[text := part.text[start:stop]]
            scores = _with_cues(scores, text)
            foreign = classifier.english_only and not seems_english(text)
            row = _in_context(scores, "borrowed" if handed_over and kind == "statement" else kind, part, foreign)
            handed_over |= scores["handover"] >= scoring.RUNS_ON and not foreign
            if kind == "statement" or max(row["private"], row["borrowed"]) >= _WORTH_KEEPING:
                data = vectors.to_bytes(np.r_[[row[label] for label in COLUMNS], vector])
                kept.append(Scored(passage_id, start, stop, data))
        found += kept or [Scored(passage_id, 0, 0, b"")]
    return found


def _with_cues(scores: dict[str, float], text: str) -> dict[str, float]:
    """The classifier's scores, raised where the wording leaves no doubt."""
    if is_request(text) and not cues.OF_ONESELF.match(text) and scores["instruction"] < YES / 2:
        return scores | {"request": max(scores["request"], scores["lasting"], YES)}
    if cues.LIMITS_DIET.search(text):
        diet = max(YES, *(scores[matter] for matter in scoring.PRIVATE_MATTERS))
        return scores | {"diet": diet, "lasting": max(scores["lasting"], scoring.LASTING)}
    return scores


def _in_context(scores: dict[str, float], kind: str, part: parts.Part, foreign: bool) -> dict[str, float]:
    """A sentence's scores, given what kind of sentence it is. Only the user's own statements last."""
    row = dict.fromkeys(COLUMNS, 0.0)
    if kind == "secret":
        return row | {"private": 1.0}
    row |= scores | {"foreign": float(foreign)}
    if part.role is None:  # A fact was stated on purpose.
        return row | {"lasting": max(row["lasting"], scoring.LASTING), "choice": 0.0}
    is_unreal, asks = scores["unreal"] >= YES and not foreign, scoring.is_request(scores)
    if kind == "question" or asks:  # To ask about an illness or a debt is to hint at one.
        row["private"] = max(row["private"], *(scores[matter] for matter in scoring.PRIVATE_MATTERS))
    if kind == "borrowed" or is_unreal:
        row["borrowed"] = float(is_unreal or scores["lasting"] >= scoring.RUNS_ON)
    elif kind == "statement" and (not asks or scores["instruction"] >= YES):
        return row | {"lasting": max(row["lasting"], scoring.LASTING * foreign)}
    elif kind == "statement":
        return row | {"lasting": 0.0}
    return row | dict.fromkeys(("lasting", "instruction", "change", "choice"), 0.0)
