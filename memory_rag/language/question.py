"""Reading a question's wording, once. Later stages use the `Question`, and never search its text for cues."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from memory_rag.language import cues, words
from memory_rag.language.boilerplate import is_greeting, is_small_talk
from memory_rag.language.dates import Period, find_period, is_translated
from memory_rag.language.detection import function_terms, seems_english
from memory_rag.language.editions import edition_of
from memory_rag.language.pasted_errors import essentials
from memory_rag.language.sentences import QUESTION_MARKS, sentences

_READ_CHARS = 2_000  # Cues are looked for in so many characters.
_MAX_TERMS = 256


@dataclass(frozen=True, kw_only=True)
class Question:
    text: str
    now: datetime
    terms: tuple[str, ...]
    """The index terms to match, in order."""
    spellings: Mapping[str, str]
    """The word that each term was typed as."""
    content: frozenset[str]
    """The terms that are not English stop words."""
    function_terms: frozenset[str]
    """The stop words, in whatever language it is."""
    name_terms: frozenset[str]
    """The terms of capitalised words and of numbers."""
    names: frozenset[str]
    """The terms of the words that are capitalised in the middle of a sentence."""
    codes: frozenset[str]
    """The terms of codes and version numbers: "E-417", "3.14"."""
    is_english: bool
    is_one_question: bool
    is_personal: bool
    """The answer is likely to depend on who asks."""
    period: Period | None
    date_terms: frozenset[str]
    """The terms that name the period, or the last session."""
    asks_last_session: bool
    """As in "What did we discuss last time?"."""
    resumes: bool
    """As in "Where were we?"."""
    refers_back: bool
    """It has a word such as "it" or "that one"."""
    is_follow_up: bool
    """It refers back, or continues the last question: "And the warranty?"."""
    identifiers: tuple[str, ...]
    """The names in code whose definition it asks for."""
    overview_of: frozenset[str] | None
    """If it asks for a summary: the terms that name the document."""
    lists_sources: bool
    """As in "Which documents mention asbestos?"."""

    asks_about_talk: bool
    """It asks what was said, not what is true: "Which book did you recommend?"."""
    asks_for_reply: bool
    """It asks for the assistant's part of that."""
    wants_all: bool
    """It asks for a count or a list: "How many plants do I have?"."""
    wants_old_edition: bool
    edition_year: int | None
    """The earliest year that it names. 0 if it names a version or another period."""

    def parts(self) -> list["Question"]:
        """The questions that it is made of: "How long is the window, and what does shipping cost?"."""
        each = sentences(self.text) if len(self.text) < _READ_CHARS else []
        kept = [one for one in each if words.content_terms(one) and not is_small_talk(one)]
        if kept and any(map(is_small_talk, each)):
            return parse(" ".join(kept), self.now).parts()
        texts = cues.NEXT_QUESTION.split(self.text) if each else []
        texts = [text for text in texts if words.content_terms(text)]
        is_several = (
            1 < len(texts) <= 4 and all(map(is_request, texts)) and all(len(text.split()) > 2 for text in texts)
        )
        return [parse(text, self.now) for text in texts] if is_several else [self]

    def after(self, earlier: Sequence[str]) -> "Question":
        """The question together with the end of the conversation. Only its subject is kept of that, not its cues."""
        both = parse("\n".join([*earlier, self.text]), self.now)
        return replace(
            both,
            period=None,
            asks_last_session=False,
            resumes=False,
            identifiers=(),
            overview_of=None,
            lists_sources=False,
        )

    def in_first_person(self, speakers: Sequence[str]) -> str:
        """The text with "I" and "my" for these people's names, which is how they speak of themselves."""
        names = sorted({form for name in speakers for form in (name, name.split()[0])}, key=len, reverse=True)
        pattern = rf"(?i)\b(?:{'|'.join(map(re.escape, names))})\b(['’]s)?"
        return re.sub(pattern, lambda found: "my" if found[1] else "I", self.text)

    def without_names(self) -> str:
        return cues.NAME.sub("", self.text)


def parse(text: str, now: datetime) -> Question:
    """`now` is what "last week" counts from."""
    text = essentials(text)
    typed = text[:_READ_CHARS]
    lower, is_english, split = typed.lower(), seems_english(typed), words.split(text)
    period, date_words = find_period(typed, now)
    is_english &= not is_translated(date_words)
    listing, last_session = _matched(cues.LISTING, lower), _matched(cues.LAST_SESSION, lower)
    in_listing = {*words.terms(listing)}
    terms = [term for term in words.query_terms(text) if term not in in_listing] or words.query_terms(listing)
    version, years = edition_of(typed[:200]).rank[2], [int(term) for term in terms if cues.YEAR.fullmatch(term)]
    refers_back = bool(cues.PRONOUN.search(lower))
    return Question(
        text=text,
        now=now,
        terms=tuple(terms if len(terms) <= _MAX_TERMS else terms[: _MAX_TERMS // 2] + terms[-_MAX_TERMS // 2 :]),
        spellings={found[0]: word for word in split if word.isalpha() and (found := words.terms(word))},
        content=frozenset(words.content_terms(text)),
        function_terms=frozenset(function_terms(text, is_english=is_english)),
        name_terms=frozenset(term for word in split if not word.islower() for term in words.terms(word)),
        names=frozenset(words.content_terms("".join(cues.NAME.findall(typed)))),
        codes=frozenset(filter(cues.CODE.fullmatch, terms)),
        is_english=is_english,
        is_one_question=is_one_question(text),
        is_personal=bool(cues.PERSONAL.search(lower)),
        period=period,
        date_terms=frozenset(words.terms(date_words or last_session)),
        asks_last_session=bool(last_session),
        resumes=bool(cues.RESUMING.search(lower)),
        refers_back=refers_back,
        is_follow_up=refers_back or bool(cues.CONTINUING.search(lower)),
        identifiers=_identifiers(typed),
        overview_of=_overview_of(typed) if cues.OVERVIEW.search(lower) else None,
        lists_sources=bool(listing),
        asks_about_talk=bool(last_session or cues.ABOUT_TALK.search(lower) or cues.ABOUT_REPLY.search(lower)),
        asks_for_reply=bool(cues.ABOUT_REPLY.search(lower)),
        wants_all=bool(cues.COUNT_OR_LIST.search(lower)),
        wants_old_edition=bool(cues.OLD_EDITION.search(lower)),
        edition_year=min(years) if years and not version else 0 if period or version else None,
    )


def is_one_question(text: str) -> bool:
    """Whether a text is one short question and nothing more."""
    return len(text) < 1_000 and bool(cues.ONE_QUESTION.fullmatch(text.strip().lower()))


def is_request(text: str) -> bool:
    """Whether a short message only asks for something, with or without a question mark, and so states nothing."""
    each = sentences(text) if len(text) < 1_000 else []
    asking = [_asks(one) and not statement_in(one) for one in each]
    return any(asking) and all(asks or is_greeting(one) for asks, one in zip(asking, each, strict=True))


def statement_in(sentence: str) -> str:
    """What people say of themselves before they ask: "I'm vegan" in "I'm vegan, what can I eat?"."""
    for found in cues.CLAUSE_END.finditer(sentence[:1_000]):
        head, rest = sentence[: found.start()], sentence[found.end() :]
        if cues.OF_ONESELF.match(head) and not (_asks(head) or is_small_talk(head)) and _asks(rest):
            return head
    return ""


def _asks(sentence: str) -> bool:
    lower = sentence.lower().replace("’", "'")
    if sentence.endswith(QUESTION_MARKS) or cues.REQUEST.match(lower):
        return True
    # An order may follow an aside, "after thinking it over, upgrade my plan", but not a statement of one's own.
    clauses = [lower] if cues.OF_ONESELF.match(lower) else [lower, *cues.CLAUSE_END.split(lower[:1_000])[1:]]
    return any(_orders(cues.BEFORE_ORDER.sub("", one, count=1), is_first=one is lower) for one in clauses)


def _orders(clause: str, *, is_first: bool) -> bool:
    """It opens with a verb, and has no other that would make that a subject: "Order 5521 was cancelled"."""
    if cues.WISH.match(clause):
        return True
    if not (order := cues.ORDER.match(clause)) or order["verb"] not in cues.ORDER_VERBS.split():
        return False
    rest = cues.CLAUSE_IN_ORDER.sub("", order["rest"])
    return bool(order["object"]) or (is_first and not (tells(rest) or cues.AFTER_NOUN.match(rest)))


def tells(sentence: str) -> bool:
    """Whether it has a verb that only a statement or a question would have: an auxiliary, or one in the past."""
    each = words.split(sentence.lower())
    is_past = (word.endswith("ed") or words.forms(term := words.stem(word))[0] != term for word in each)
    return bool(cues.AUXILIARY.search(sentence.lower())) or any(is_past)


def subject_of(request: str) -> set[str]:
    """The terms of a request, without those of an opening such as "Tell me whether"."""
    return {*words.query_terms(request)} - {*words.terms(cues.REQUEST_WORDS)}


def is_only_talk(subject: set[str], speakers: Sequence[str]) -> bool:
    """Whether these terms name nothing but speakers and the act of talking: "What did Priya say?"."""
    return subject <= {*words.terms(" ".join([cues.TALK_WORDS, *speakers]))}


def _matched(cue: re.Pattern[str], text: str) -> str:
    return found[0] if (found := cue.search(text)) else ""


def _identifiers(text: str) -> tuple[str, ...]:
    """Those that look like code; or else a plain word, if it is all that the question is about."""
    code = cues.IDENTIFIER.findall(text)
    if not cues.DEFINITION.search(text.lower()):
        return tuple(code) if len(code) == 1 and "_" in code[0] and re.findall(r"\w+", text) == code else ()
    asking = {*words.terms(cues.DEFINITION_WORDS)}
    plain = [word for word in re.findall(r"\w+", text) if words.content_terms(word) - asking]
    return tuple(code[:50] or (plain if len(plain) == 1 else ()))


def _overview_of(text: str) -> frozenset[str]:
    name = re.sub(r"[^\s/\\]*[/\\]|[_.]", " ", text[:500])  # A file's name, without its folders.
    return frozenset(words.content_terms(name) - {*words.terms(cues.OVERVIEW_WORDS)})
