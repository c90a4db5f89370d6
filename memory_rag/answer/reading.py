"""Choosing the sentences of the first hits that answer a question, and judging whether they do."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from memory_rag.answer.paragraphs import Paragraph, paragraphs
from memory_rag.errors import EmbedderError, ModelError
from memory_rag.language import titles
from memory_rag.language.question import Question
from memory_rag.language.words import forms, query_terms
from memory_rag.models.cross_encoder import cross_encode
from memory_rag.records import Hit
from memory_rag.store.embedding import Active

SURE_COVERAGE = 0.5
"""Without the cross-encoder: the share of the question's words that the sentence must hold."""

_READ = 12  # So many sentences go through a model, of those that their words and their hit's rank put first.
_SHORT_PARAGRAPH, _LONGEST_PAIR = 320, 380


class Found(NamedTuple):
    """What a search found for a question."""

    hits: list[Hit]
    weights: Mapping[str, float]
    """The share of the question that each of its terms makes up, by its rarity."""
    requests: Collection[str]
    """The user's earlier requests among the hits' sentences. They are not quoted."""


@dataclass(frozen=True)
class Sentence:
    text: str
    paragraph: Paragraph
    hit: Hit
    title: str
    coverage: float
    """The share of the question's words that it or its title holds. Those of the sentence before count for less."""
    opens_document: bool
    score: float = 0.0
    answers: bool = False

    @property
    def quoted(self) -> str:
        """Its whole paragraph if that is short, since one sentence alone often lacks its subject."""
        whole = " ".join(self.paragraph.sentences)
        return whole if len(whole) <= _SHORT_PARAGRAPH else self.text


def read(question: Question, found: Found, embedder: Active | None, warn: Callable[[str], None]) -> list[Sentence]:
    """The best sentence, then those that are about as good. With no embedder, no other model is loaded either.

    The cross-encoder is literal: it scores "holiday" low against "paid leave". So a low score only means unsure.
    """
    ranked = [(rank, one) for rank, hit in enumerate(found.hits) for one in _sentences(hit, found)]
    if embedder and question.is_english and ranked:
        try:
            return _near_best(_by_cross_encoder(question, ranked), 1.0)
        except ModelError as error:
            warn(f"The sentences were chosen without the cross-encoder. {error}")
    return _near_best(_by_words_and_vectors(question, ranked, embedder), 0.15)


def _by_cross_encoder(question: Question, ranked: list[tuple[int, Sentence]]) -> list[Sentence]:
    top = max(one.hit.score for _, one in ranked)
    ranked = sorted(ranked, key=lambda pair: -(pair[1].coverage + 0.4 / (1 + pair[0]) + 0.2 * pair[1].hit.score))
    best = [one for _, one in ranked[:_READ]]
    logits = cross_encode(question.text, [f"{one.title}: {one.text}".removeprefix(": ") for one in best]).tolist()
    # Every sentence on the right subject scores high, so one that answers must also stand out from the others.
    typical = median(logits) if len(logits) > 3 else min(*logits, 0)
    sure = min(max(4.5 + typical / 2, 0), 7.5)
    scored = [
        replace(one, score=logit + 2 * one.coverage + one.hit.score - top + one.opens_document, answers=logit >= sure)
        for one, logit in zip(best, logits, strict=True)
    ]
    return _with_neighbour(sorted(scored, key=lambda one: -one.score))


def _with_neighbour(order: list[Sentence]) -> list[Sentence]:
    """Join the best sentence with one next to it that bears on the question too, if both make a short quotation."""
    first = order[0]
    for other in (one for one in order[1:] if one.paragraph is first.paragraph and one.score > first.score - 5):
        for both in (f"{first.text} {other.text}", f"{other.text} {first.text}"):
            if len(both) <= _LONGEST_PAIR and both in " ".join(first.paragraph.sentences):
                return [replace(first, text=both), *(one for one in order[1:] if one is not other)]
    return order


def _by_words_and_vectors(
    question: Question, ranked: list[tuple[int, Sentence]], embedder: Active | None
) -> list[Sentence]:
    most = max((one.coverage for _, one in ranked), default=0) or 1
    scored = (
        replace(one, score=one.coverage / most + 0.2 / (1 + rank), answers=one.coverage >= SURE_COVERAGE)
        for rank, one in ranked
    )
    best = sorted(scored, key=lambda one: -one.score)[:_READ]
    try:
        if embedder and len(best) > 1 and (question.is_english or not embedder.model.english_only):
            vectors = embedder.model.documents([f"{one.title}\n{one.text}".strip() for one in best], None)
            cosines = (vectors @ embedder.model.query(question.text, vectors.shape[1])).tolist()
            return [
                replace(one, score=one.score + 0.8 * max(cosine, 0)) for one, cosine in zip(best, cosines, strict=True)
            ]
    except EmbedderError:
        pass  # The search has already warned that it did without vectors.
    return best


def _near_best(scored: Sequence[Sentence], margin: float) -> list[Sentence]:
    """Beside a sentence that answers, only others that do."""
    order = sorted(scored, key=lambda one: -one.score)
    return [one for one in order if one.score >= order[0].score - margin and one.answers >= order[0].answers]


def _sentences(hit: Hit, found: Found) -> Iterator[Sentence]:
    name = titles.stem(hit.source) if hit.kind == "document" else hit.name or ""
    is_first = hit.kind == "document" and hit.location.start == 0
    for paragraph in paragraphs(hit):
        before: set[str] = set()
        for text in paragraph.sentences:
            own = {form for term in query_terms(f"{text}\n{paragraph.title}\n{name}") for form in forms(term)}
            coverage = sum(
                share * (1 if term in own else 0.3 * (term in before)) for term, share in found.weights.items()
            )
            if not (hit.role == "user" and text in found.requests):
                yield Sentence(text, paragraph, hit, paragraph.title or name, coverage, is_first)
            before, is_first = own, False
