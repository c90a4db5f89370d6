"""Judging a request: what it may be told of the person who makes it, and what is kept back."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from memory_rag.language.question import Question
from memory_rag.language.sentences import sentence_spans
from memory_rag.language.words import content_terms
from memory_rag.people import scoring
from memory_rag.people.scoring import MATTERS, PRIVATE_MATTERS, YES
from memory_rag.people.statements import Classifier, Scorer, Statements
from memory_rag.records import Hit
from memory_rag.retrieval.dialogue import Notes, Wanted
from memory_rag.retrieval.query import Query
from memory_rag.retrieval.ranking import Ranking
from memory_rag.retrieval.relevance import relevant
from memory_rag.store.indexes.arrays import Floats, Ints, Mask, is_in
from memory_rag.store.ledger.parts import Part
from memory_rag.text.chunking import Span

BEARS_ON = {
    "health": ("exercise",),
    "allergy": ("health", "shopping", "pets"),
    "diet": ("food",),
    "mobility": ("health", "exercise", "travel", "transport"),
    "home": ("shopping", "pets", "travel"),
    "pets": ("home", "shopping", "travel"),
}
"""A statement bears on requests about its own matter, and about these."""

_PRIVATE, _SURELY_PRIVATE = 0.35, 0.65  # The mean of a statement's scores for "private" and for such a matter.
_MAY_BE_IMPERSONAL, _IMPERSONAL = 0.4, 0.6
_MAIN = 0.65  # A sentence's main matters have this share of its best one's score.
_BEARS = 0.13  # The least product of a statement's and a request's scores for matters that go together.
_FAIRLY_CLOSE = 0.6  # Or the closeness at which a statement bears.
_CLOSE = 1.0  # The same for a private one.
_LEAST_NEEDED = 0.6  # One that is barely private needs this share of either.
_SHARED, _NEARLY_ALL = 0.3, 0.8  # Or the share of the words that it holds: of a personal request, and of any.
_BY_MATTER = 5  # At most so many private statements go by their matter alone, the closest first.
_RECENT_PRIVATE = 200  # So many of the newest private statements are looked for in the assistant's replies.

_GOES_WITH = np.array([[to == of or to in BEARS_ON.get(of, ()) for to in MATTERS] for of in MATTERS], dtype=np.float32)


def judge(scorer: Scorer, query: Query, *, for_owner: bool = False) -> Callable[[Ranking], "Discretion"]:
    """Do all that may need the embedder, before a search opens its view. The result takes that search's ranking."""

    def prepare(classifier: Classifier) -> Callable[[Ranking], Discretion]:
        known = scorer.statements(query.scopes[0], classifier) if {"message", "fact"} & {*query.kinds} else Statements()
        if known.through:
            classifier.weights()
        # "Any others?" is as personal as the request before it.
        asked = query.earlier[-2:][:1] if known.through and len(query.question.content) < 8 else ()
        before = classifier.scores(list(asked))[0] if asked else None
        return lambda ranking: Discretion(ranking, known, classifier, before, for_owner)

    return scorer.using(query.scopes[0], prepare, plain=query.mode == "keyword")


class Discretion:
    """One request against one user's statements. Each array has a value for each statement."""

    def __init__(
        self,
        ranking: Ranking,
        known: Statements,
        classifier: Classifier,
        before: dict[str, float] | None,
        for_owner: bool,
    ) -> None:
        intent, question = ranking.intent, ranking.question
        self.ranking, self.known, self.for_owner = ranking, known, for_owner
        self.catalog = next((one for one in ranking.view.catalogs if one.scope == intent.query.scopes[0]), None)
        self.rows, self.live = np.zeros_like(known.passage_id), np.zeros(len(known.passage_id), dtype=np.bool_)
        self.part_id: Ints = self.rows
        if self.catalog:
            self.rows, self.live = self.catalog.locate(known.passage_id)
            self.part_id = self.catalog.part[self.rows]

        meaning = intent.meaning if intent.meaning and intent.meaning.embedder_id == classifier.embedder_id else None
        self._range = (meaning and meaning.similarity) or (0.0, 0.4)
        self.request = dict.fromkeys(scoring.COLUMNS, 0.0)
        self.closeness: Floats = np.zeros(len(self.rows), dtype=np.float32)
        if known.through and question.text.strip() and (meaning or not classifier.embedder_id):
            asked = meaning.vectors["private"] if meaning else classifier.embed([question.text])[0]
            knows_name = bool(self.catalog and any(map(self.catalog.frequency, question.names)))
            self.request = _request_scores(question, asked, classifier, before, knows_name)
            if len(self.rows) and (question.is_english or not classifier.english_only):
                self.closeness = self.alike(known.vectors, asked)

        names_past = bool(intent.speakers or intent.no_subject or question.asks_about_talk)
        self.recalls = names_past or self.request["recall"] >= max(YES, self.request["impersonal"])
        """It asks what was said or done, so the search matters more than the profile."""
        self.is_impersonal = not self.recalls and self.request["impersonal"] >= _IMPERSONAL
        self.may_be_impersonal = not self.recalls and self.request["impersonal"] >= _MAY_BE_IMPERSONAL

    def alike(self, these: Floats, other: Floats) -> Floats:
        """0 for unrelated texts and 1 for related ones, whatever the embedder."""
        unrelated, related = self._range
        closeness: Floats = (np.einsum("ij,j->i", these, other) - unrelated) / (related - unrelated)
        return closeness

    @cached_property
    def bearing(self) -> Floats:
        """How far a statement's matters go with those of the request."""
        bearing: Floats = (np.clip(self.known.matters, 0, 1) * (_GOES_WITH * self._matters).max(axis=1)).max(axis=1)
        return bearing

    @cached_property
    def _matters(self) -> Floats:
        return np.array([max(self.request[matter], 0) for matter in MATTERS], dtype=np.float32)

    @property
    def called_for(self) -> Mask:
        """The statements that the request may be shown. One that may be impersonal gets only those that bear on it."""
        bears = (self.bearing >= _BEARS * _LEAST_NEEDED) | (self.closeness >= _FAIRLY_CLOSE)
        called: Mask = (bears | (not self.may_be_impersonal)) & (not self.is_impersonal)
        return called

    @cached_property
    def withheld(self) -> Mask:
        """The private statements that do not bear on the request."""
        known, intent = self.known, self.ranking.intent
        delicate = known.matters[:, : len(PRIVATE_MATTERS)]
        privacy = (known.score("private") + delicate.max(axis=1)) / 2
        # A password has no matter, and not even a request for everything gets it.
        is_for_all = (self.for_owner or self.request["everything"] >= YES) & delicate.any(axis=1)
        held: Mask = self.live & (privacy >= _PRIVATE) & ~is_for_all
        if not (self.catalog and held.any()):
            return held
        held &= ~self._asked_for(held)
        if self.is_impersonal:
            return held
        main = _main(delicate)
        going_with = main * (_GOES_WITH * _main(self._matters)).max(axis=1)[: len(PRIVATE_MATTERS)]
        if self.request["food"] >= (YES if self.may_be_impersonal else YES / 2):  # To miss an allergy does harm.
            held &= going_with[:, MATTERS.index("diet")] < _BEARS * _LEAST_NEEDED
        if self.may_be_impersonal:  # "Cake recipe" is told of that, but "who discovered insulin" of nothing.
            return held
        # The more surely a statement is private, the more clearly it must bear.
        needed = np.interp(privacy, (_PRIVATE, _SURELY_PRIVATE), (_LEAST_NEEDED, 1.0))
        held &= self.closeness < needed * _CLOSE
        is_own = main[:, MATTERS.index("secret")] == 0  # A friend's illness is no part of one's own health.
        by_matter = np.flatnonzero(held & is_own & (going_with.max(axis=1) >= needed * _BEARS))
        held[by_matter[np.argsort(-self.closeness[by_matter])[: None if self.recalls else _BY_MATTER]]] = False
        if intent.no_subject:  # "What did I tell you yesterday?"
            held &= ~intent.points_at(self.catalog, self.rows)
        if intent.speakers:  # It asks about these people by name, so what the search finds relevant bears on it.
            parts = self.ranking.each(lambda pool: pool.catalog.part[pool.rows])
            held &= ~is_in(self.part_id, parts[relevant(self.ranking, 0.7)])
        return held

    def _asked_for(self, among: Mask) -> Mask:
        """Those that hold much of the request's words. "What is the gate code?" looks impersonal, and has all."""
        weights, found = self.ranking.term_weights(), np.zeros_like(among)
        matching = np.flatnonzero(among & is_in(self.part_id, self._matching)).tolist()
        share, count = (_NEARLY_ALL, 2) if self.may_be_impersonal else (_SHARED, 1)
        shared = (terms & weights.keys() for terms in self.terms(*matching))
        found[matching] = [len(terms) >= count and sum(map(weights.__getitem__, terms)) >= share for terms in shared]
        return found

    def said(self, *indexes: int) -> list[Part]:
        return self.known.read(self.ranking.tx, indexes, self.part_id)

    def terms(self, *indexes: int) -> list[set[str]]:
        texts = (part.text[slice(*self.known.span[at])] for at, part in zip(indexes, self.said(*indexes), strict=True))
        return list(map(content_terms, texts))

    def notes(self) -> Notes:
        """What packing needs to know."""
        chooses, changes = (self.live & (self.known.score(kind) >= YES) for kind in ("choice", "change"))
        chooses |= changes & (self.known.score("lasting") < YES) & (np.diff(self.known.span)[:, 0] < 30)  # "Done!"
        return Notes(
            wanted=self._wanted_of_chats(),
            choices={*self.part_id[chooses].tolist()},
            reversals={*self.part_id[chooses & changes].tolist()},
            hidden=self._hidden,
        )

    def _wanted_of_chats(self) -> Wanted:
        if self.is_impersonal:
            return "little"
        if self.request["reply"] >= YES or self.ranking.question.asks_for_reply:
            return "replies"
        return "past" if self.recalls else "some"

    @cached_property
    def _matching(self) -> list[int]:
        """The parts that hold a word of the request's subject."""
        pools = (pool for pool in self.ranking.pools if pool.catalog is self.catalog)
        return [part for pool in pools for part in pool.catalog.part[pool.rows[pool.words.on_subject]].tolist()]

    def _hidden(self, part_id: int, hit: Hit) -> list[Span]:
        """The spans of a passage that are not to be shown."""
        if hit.role in ("assistant", "summary"):
            return self._repeating(part_id, hit)
        among, question, start = self.part_id == part_id, self.ranking.question, hit.location.start
        hidden = among & self.withheld
        # Someone else's "I live in Dundee" must not answer "Where do I live?", but an email can be asked about.
        borrowed = among & self.live & (self.known.score("borrowed") >= YES)
        if borrowed.any() and not (self.for_owner or question.asks_about_talk or self.ranking.intent.speakers):
            asked = question.content & content_terms(hit.text)
            hidden |= borrowed & (len(asked) < 2 and (question.is_personal or not asked))
        return [(first - start, last - start) for first, last in self.known.span[hidden].tolist()]

    def _repeating(self, part_id: int, hit: Hit) -> list[Span]:
        """All of the reply to what is withheld, and any other sentence that repeats its words."""
        if part_id in self._replies:
            return [(0, len(hit.text))]

        def repeats(sentence: str) -> bool:
            terms = content_terms(sentence) - self.ranking.question.content
            return any(len(shared := terms & said) > 1 or shared - scoring.everyday_terms() for said in self._terms)

        return [span for span in sentence_spans(hit.text) if self._terms and repeats(hit.text[slice(*span)])]

    @cached_property
    def _replies(self) -> set[int]:
        if self.catalog is None:
            return set()
        after = self.catalog.following(np.flatnonzero(is_in(self.catalog.part, self.part_id[self.withheld])))
        return {*self.catalog.part[after[after >= 0]].tolist()}

    @cached_property
    def _terms(self) -> list[set[str]]:
        return self.terms(*np.flatnonzero(self.withheld)[-_RECENT_PRIVATE:].tolist())


def _main(matters: Floats) -> Floats:
    """Without the scores that lie well under a sentence's best. They are noise, and would let private matters out."""
    return np.where(matters >= _MAIN * matters.max(axis=-1, keepdims=True), np.clip(matters, 0, 1), 0)


def _request_scores(
    question: Question, vector: Floats, classifier: Classifier, before: dict[str, float] | None, knows_name: bool
) -> dict[str, float]:
    """The classifier's, corrected by the wording. A follow-up takes on those of the request `before` it.

    With `knows_name`, it names someone or something that the user has spoken of.
    """
    (scores,), step = classifier.scores([question.text[:2_000]], vector[None]), _IMPERSONAL - _MAY_BE_IMPERSONAL
    if before and (question.is_follow_up or scores["continues"] >= YES):
        return {label: max(score, before[label]) for label, score in scores.items()} | {
            "impersonal": before["impersonal"]
        }
    # In a language that the embedder does not read, the score is little more than a guess.
    if question.is_personal or knows_name or (classifier.english_only and not question.is_english):
        scores["impersonal"] -= step
    elif question.names and question.is_english and question.is_one_question:  # "Who painted Guernica?"
        scores["impersonal"] += step
    return scores
