"""Answering with no model: the sentences of the retrieved passages that bear most on the question."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from memory_rag.answer.citations import rewritten
from memory_rag.errors import EmbedderError
from memory_rag.language.question import Question
from memory_rag.language.sentences import QUESTION_MARKS, sentence_spans
from memory_rag.language.words import query_terms
from memory_rag.records import Citation, Hit
from memory_rag.store.embedding import Embedding
from memory_rag.text import tables
from memory_rag.text.chunking import spans

# A sentence scores its share of the question's words, from 0 to 1, and these on top.
_RANK_WEIGHT = 0.2
_COSINE_WEIGHT = 0.8
_NEARBY_WORD = 0.3  # What a word is worth when only the sentence before has it.
_NEAR_BEST = 0.85
_COMPARED = 16  # The sentences that are embedded, of those that the words put first.
_ONE_EACH = 8
_SHORT_PARAGRAPH = 320
_SPEAKER = re.compile(r"^[^:]{1,60}: ")

_BULLET = re.compile(r"[-*+>•] ")
_STEP = re.compile(r"\d{1,2}[.)] ")
_FIELD = re.compile(r"[\w .()-]{1,40}: ")
_RECORD = re.compile(r"\{.*\},?")
_HEADING = re.compile(r"#{1,6} .*")
_RULE = re.compile(r"[-=~|:\[\]{}, ]*")
_BARE_TITLE = re.compile(r"\w[^.,;:|。]{0,40}(?<![!！])")
_WRAPPED_FROM = 50
_LONGEST_SENTENCE = 500


@dataclass(frozen=True)
class Quotation:
    text: str
    """Word for word, but on one line, a table's cells named, and the source's own `[12]` written as `(ref. 12)`."""
    citation: Citation


@dataclass(frozen=True)
class _Sentence:
    text: str
    title: str
    quoted: str
    """Its whole paragraph if that is short, since one sentence alone often lacks its subject."""
    rank: int
    terms: frozenset[str]
    """Its own and its title's."""
    terms_before: frozenset[str]


def quote(question: Question, hits: Sequence[Hit], embedding: Embedding | None, *, limit: int = 3) -> list[Quotation]:
    """Up to `limit` quotations from `hits`, best first, with their sources numbered from 1.

    A question for a list of documents, or for a summary, gets one from each hit.
    """
    if question.lists_sources or (question.overview_of is not None and len({hit.source for hit in hits[:3]}) == 1):
        each = (_best(question, [hit], embedding, 1) for hit in hits[:_ONE_EACH])
        found = [one for some in each for one in some]
        return [Quotation(one.text, replace(one.citation, number=number)) for number, one in enumerate(found, 1)]
    return _best(question, hits, embedding, limit)


def _best(question: Question, hits: Sequence[Hit], embedding: Embedding | None, limit: int) -> list[Quotation]:
    asked = frozenset(question.terms)
    sentences = [sentence for rank, hit in enumerate(hits) for sentence in _sentences(hit, rank, asked)]
    seen_in = Counter(term for sentence in sentences for term in sentence.terms & asked)
    weights = {term: math.log(1 + len(sentences) / count) for term, count in seen_in.items()}
    scores = {sentence: _word_score(sentence, weights) for sentence in sentences}
    best = sorted(scores, key=lambda sentence: -scores[sentence])[:_COMPARED]
    for sentence, cosine in zip(best, _cosines(question, best, embedding), strict=True):
        scores[sentence] += _COSINE_WEIGHT * max(cosine, 0)
    best.sort(key=lambda sentence: -scores[sentence])
    numbers: dict[int, int] = {}
    quotations: dict[str, Quotation] = {}
    for sentence in best:
        if len(quotations) == limit or scores[sentence] < _NEAR_BEST * scores[best[0]]:
            break
        text = rewritten(sentence.quoted, lambda mark: f"(ref. {', '.join(re.findall(r'[0-9–-]+', mark))})")
        if text not in quotations:
            number = numbers.setdefault(sentence.rank, len(numbers) + 1)
            quotations[text] = Quotation(text, Citation.of(hits[sentence.rank], number=number))
    return list(quotations.values())


def _sentences(hit: Hit, rank: int, asked: frozenset[str]) -> Iterator[_Sentence]:
    for paragraph in paragraphs(hit):
        whole = " ".join(paragraph.sentences)
        named = hit.source.rpartition("/")[2].rpartition(".")[0].replace("_", " ") if hit.kind == "document" else ""
        title_terms, before = frozenset(query_terms(f"{paragraph.title} {named}")), frozenset[str]()
        for text in paragraph.sentences:
            terms = frozenset(query_terms(_SPEAKER.sub("", text) if hit.kind == "message" else text))
            if terms - asked or (terms and hit.kind != "message"):  # A question that was stored would find itself.
                quoted = whole if len(whole) <= _SHORT_PARAGRAPH else text
                yield _Sentence(text, paragraph.title, quoted, rank, terms | title_terms, before)
            before = terms


def _word_score(sentence: _Sentence, weights: dict[str, float]) -> float:
    own = sum(weight for term, weight in weights.items() if term in sentence.terms)
    nearby = sum(weight for term, weight in weights.items() if term in sentence.terms_before - sentence.terms)
    covered = (own + _NEARBY_WORD * nearby) / (sum(weights.values()) or 1)
    return covered + _RANK_WEIGHT / (1 + sentence.rank)


def _cosines(question: Question, sentences: Sequence[_Sentence], embedding: Embedding | None) -> list[float]:
    """How close each is to the question in meaning; all zero where the store has no embedder that can tell."""
    try:
        active = embedding.active() if embedding and len(sentences) > 1 else None
        if active and (question.is_english or not active.model.english_only):
            vectors = active.model.documents([f"{one.title}\n{one.text}".strip() for one in sentences], None)
            return [float(cosine) for cosine in vectors @ active.model.query(question.text, vectors.shape[1])]
    except EmbedderError:
        pass  # The search has already warned that it did without vectors.
    return [0.0] * len(sentences)


@dataclass(frozen=True)
class Paragraph:
    title: str
    """The heading or question that it stands under."""
    sentences: tuple[str, ...]


def paragraphs(hit: Hit) -> Iterator[Paragraph]:
    """Headings and questions answer nothing, so they only give a title to what follows."""
    title = heading = (hit.location.heading or "").rpartition(" > ")[2]
    blocks = _blocks(hit)
    for at, block in enumerate(blocks, 1):
        may_be_title = at < len(blocks) and (at == 1 or hit.location.page)
        if block == heading or _HEADING.fullmatch(block) or (may_be_title and _BARE_TITLE.fullmatch(block)):
            title = block.lstrip("# ")
            continue
        pieces = [block[a:b] for span in sentence_spans(block) for a, b in spans(block, span, _LONGEST_SENTENCE)]
        while pieces and pieces[0].endswith(QUESTION_MARKS):
            title = pieces.pop(0)
        if pieces:
            yield Paragraph(title, tuple(pieces))


def _blocks(hit: Hit) -> list[str]:
    """Each on one line. Numbered steps stay together, and so does an item with what is indented under it."""
    blocks: list[str] = []
    header = tables.markdown_cells(hit.table_header) if hit.table_header and "|" in hit.table_header else []
    previous, depth = "", 0
    lines = hit.text.splitlines()
    for raw, following in zip(lines, [*lines[1:], ""], strict=False):
        line, indent = " ".join(raw.split()), len(raw) - len(raw.lstrip())
        if _RULE.fullmatch(line):
            previous = ""
        elif " | " in line or _RECORD.fullmatch(line):
            previous = ""
            if "|" in following and _RULE.fullmatch(following):  # A table in a Markdown file rules off its header.
                header = tables.markdown_cells(line)
            elif header and " | " in line:
                blocks.append(tables.labelled(tables.markdown_cells(line), header))
            elif not tables.heads(line, following):
                blocks.append(line.rstrip(","))
        else:
            if previous and indent > depth and _BULLET.match(blocks[-1]):
                is_item = (_FIELD.match(f"{line} ") or _BULLET.match(line)) and not previous.endswith((":", "."))
                blocks[-1] += f"{';' if is_item else ''} {_unbulleted(line)}"
            elif previous and _continues(blocks[-1], previous, line):
                blocks[-1] += f" {line}"
            else:
                blocks.append(line)
                depth = indent
            previous = "" if _HEADING.fullmatch(line) else line
    return [_unbulleted(block) for block in blocks]


def _unbulleted(line: str) -> str:
    return line[2:] if _BULLET.match(line) else line


def _continues(block: str, previous: str, line: str) -> bool:
    if _STEP.match(line):
        return bool(_STEP.match(block))
    if _BULLET.match(line) or (_FIELD.match(line) and not (line[0].islower() and len(previous) >= _WRAPPED_FROM)):
        return False
    is_heading = previous.endswith(".") and _BARE_TITLE.fullmatch(line)
    return not is_heading and (len(previous) >= _WRAPPED_FROM or line[0].islower())
