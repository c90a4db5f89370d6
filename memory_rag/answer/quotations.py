"""Answering with no chat model: quotations, and whether they answer each part of the question."""

import logging
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import accumulate

from memory_rag.answer.citations import rewritten
from memory_rag.answer.paragraphs import paragraphs
from memory_rag.answer.reading import Found, Sentence, read
from memory_rag.answer.section import NOTHING_FOUND
from memory_rag.backend import Backend
from memory_rag.errors import EmbedderError
from memory_rag.language.question import Question, is_request, tells
from memory_rag.language.words import content_terms
from memory_rag.people import scoring
from memory_rag.people.statements import Classifier, Scorer
from memory_rag.records import Answer, Citation, Hit, StopReason
from memory_rag.retrieval.packing import worth_showing
from memory_rag.retrieval.query import Query
from memory_rag.retrieval.ranking import Ranking
from memory_rag.retrieval.search import retrieve
from memory_rag.store.indexes.arrays import Ints

UNSURE = "Not sure. These are the closest passages:"

_HITS, _ONE_EACH, _QUOTATIONS = 6, 8, 3

log = logging.getLogger(__name__)


class Warnings(list[str]):
    """What went wrong without costing the answer."""

    def add(self, text: str) -> None:
        if text not in self:
            self.append(text)
            log.warning("%s", text)


def ask(backend: Backend, query: Query, max_tokens: int = 2000, warnings: Warnings | None = None) -> Answer:
    """It is "done" only if every part is answered. The passages that are read take up to `max_tokens` for each part."""
    warnings = Warnings() if warnings is None else warnings
    parts, earlier, lines, verdicts = query.question.parts(), query.earlier, list[str](), set[StopReason]()
    citations: dict[object, Citation] = {}
    for part in parts:
        sentences = _answers(backend, replace(query, question=part, earlier=earlier), max_tokens, warnings.add)
        verdict: StopReason = "nothing_found" if not sentences else "done" if sentences[0].answers else "unsure"
        verdicts.add(verdict)
        lines += _verdict_lines(verdict, part if len(parts) > 1 else None)
        quoted = dict.fromkeys(_quotation(sentence, citations) for sentence in sentences)
        lines += [line for line in quoted if verdict != "done" or line not in lines]
        earlier = (*earlier, part.text) if any(one.refers_back for one in parts[1:]) else earlier
    stop_reason = verdicts.pop() if len(verdicts) == 1 else "unsure"
    cited = list(citations.values())
    text = NOTHING_FOUND if stop_reason == "nothing_found" else "\n".join(lines)
    return Answer(text=text, citations=cited, passages=cited, stop_reason=stop_reason, quoted=True, warnings=warnings)


def _answers(backend: Backend, query: Query, max_tokens: int, warn: Callable[[str], None]) -> list[Sentence]:
    question = query.question
    with retrieve(backend.store, backend.embedding, replace(query, weak_matches="more"), _ONE_EACH) as ranking:
        if ranking.degraded:
            warn(ranking.degraded)
        shown, wants_each = worth_showing(ranking), _wants_each(ranking)
        hits, weights = _to_read(ranking, shown, max_tokens), ranking.term_weights()
    found = Found(hits, weights, () if question.asks_about_talk else _requests(backend.scorer, query, hits))
    if wants_each:
        each = (read(question, found._replace(hits=[hit]), None, warn)[:1] for hit in hits)
        return [replace(one, answers=True) for some in each for one in some]
    try:
        embedder = None if query.mode == "keyword" else backend.embedding.active()
    except EmbedderError:  # The search has warned of it.
        embedder = None
    # "And in 2023?" and "How much is it?" do not say what they are about.
    asked = question.after(_last_question(query)) if question.is_follow_up and len(question.content) < 3 else question
    best = list(_trusted(read(asked, found, embedder, warn), question, weights))[:_QUOTATIONS]
    # No model can tell whether passages in another language are unrelated, so there a shared word will do.
    return best if len(shown) or not question.is_english else [one for one in best if one.answers]


def _wants_each(ranking: Ranking) -> bool:
    """A list of documents or a summary takes a sentence from each passage."""
    return ranking.question.lists_sources or "spread" in ranking.signals


def _to_read(ranking: Ranking, shown: Ints, max_tokens: int) -> list[Hit]:
    """The first hits, relevant or not: the cross-encoder can find an answer in one that does not look it."""
    wants_each = _wants_each(ranking)
    entries = shown if wants_each else ranking.order[: 2 * _HITS]
    if not len(shown) and len(entries):
        entries = entries[ranking.each(lambda pool: pool.words.on_subject)[entries]]
    entries = entries[~ranking.repeats.every[entries] | ranking.question.asks_about_talk]
    for step in ranking.signals.keys() & {"edition", "evidence"}:  # What these put second is not to be quoted.
        entries = entries[ranking.signals[step][entries] == 0]
    hits = ranking.hits(entries[: _ONE_EACH if wants_each else _HITS])
    sizes = accumulate(len(hit.text) // 4 for hit in hits)
    return [hit for hit, size in zip(hits, sizes, strict=True) if size <= max_tokens] or hits[:1]


def _requests(scorer: Scorer, query: Query, hits: list[Hit]) -> set[str]:
    """The user's sentences that only ask or order. "Cancel order 5521" does not show that it was cancelled."""
    said = [text for hit in hits if hit.role == "user" for one in paragraphs(hit) for text in one.sentences]
    if not said:
        return set()

    def judged(classifier: Classifier) -> set[str]:
        scores = classifier.scores(said) if classifier.embedder_id else []  # Words alone misjudge too many.
        return {text for text, one in zip(said, scores, strict=False) if scoring.is_request(one) and not tells(text)}

    return {*filter(is_request, said)} | scorer.using(query.scopes[0], judged, plain=query.mode == "keyword")


def _last_question(query: Query) -> list[str]:
    return [text for text in query.earlier if is_request(text)][-1:] or list(query.earlier[-1:])


def _trusted(sentences: list[Sentence], question: Question, stored: Collection[str]) -> Iterator[Sentence]:
    """The assistant's earlier words show only what was said. And a model takes E-417 for E-418, so a code in the
    question must be in the passage, and one of its names must be among the `stored` terms."""
    capitals_mark_names = question.is_english and not question.text.istitle()
    has_unknown_name = capitals_mark_names and bool(stored and question.names) and question.names.isdisjoint(stored)
    for one in sentences:
        lacks_code = not question.codes <= content_terms(f"{one.hit.text}\n{one.title}\n{one.hit.source}")
        is_hearsay = one.hit.role == "assistant" and not question.asks_about_talk
        yield replace(one, answers=False) if is_hearsay or lacks_code or has_unknown_name else one


def _verdict_lines(verdict: StopReason, part: Question | None) -> list[str]:
    if verdict == "done":
        return []
    if part is None:
        return [UNSURE]
    about = " ".join(part.text.split()).rstrip("?,;")
    return [
        f"Not sure about “{about}”. These are the closest passages:"
        if verdict == "unsure"
        else f"Nothing was found for “{about}”."
    ]


def _quotation(sentence: Sentence, citations: dict[object, Citation]) -> str:
    """Its line of the answer. A passage that is not among the `citations` yet is added, with the next number."""
    hit = sentence.hit
    new = Citation.of(hit, number=len(citations) + 1)
    quote = sentence.paragraph.as_written(sentence.quoted)
    cited = citations.setdefault((hit.source, hit.group, hit.id, hit.hash), replace(new, quote=quote))
    text = rewritten(sentence.quoted, lambda mark: f"(ref. {', '.join(re.findall(r'[0-9–-]+', mark))})")
    return f'"{text}" [{cited.number}]'
