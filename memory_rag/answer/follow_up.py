"""Retrieval for a question that leans on the ones before it, with no model call. The cues are English."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from memory_rag.records import Hit
from memory_rag.text.words import STOP_WORDS, query_terms

REMEMBERED_QUESTIONS = 5

_MOST_CARRIED = 12
_LONGEST_FOLLOW_UP = 300
_WORD = re.compile(r"\w+(?:[-.]\w+)*|[.!?\n]")
_OPENER = re.compile(
    r"\W*(?:(?:ok(?:ay)?|thanks|great|so)\W+)?(?:and|but|or|also|(?:what|how) (?:about|else)|why|tell me more|go on)\b",
    re.IGNORECASE,
)
_PRONOUN = re.compile(
    r"\b(?:it|its|they|them|their|he|him|his|she|her|those|these|(?:that|this|which) one|(?:that|this)(?=\W*$)"
    r"|(?:is|was|does|did|will) (?:that|this))\b",
    re.IGNORECASE,
)
_FILLERS = STOP_WORDS | frozenset(
    "ok okay thanks thank great please tell say else much many long often one ones go yes hello hi".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class _Question:
    names: list[str]
    """Words that pick out a thing: capitalised within a sentence, or codes."""
    topic: list[str]
    refers_back: bool
    continues: bool

    @classmethod
    def of(cls, text: str) -> "_Question":
        names: list[str] = []
        topic: list[str] = []
        opens_sentence = True
        for word in _WORD.findall(text[-4 * _LONGEST_FOLLOW_UP :]):
            if word[0] not in ".!?\n" and word.lower() not in _FILLERS:
                is_name = (word[0].isupper() and not opens_sentence) or not (
                    word.isalpha() or word.isdigit() or "-" in word
                )
                (names if is_name else topic).append(word)
            opens_sentence = word in ".!?\n"
        short = len(text) <= _LONGEST_FOLLOW_UP and len(topic) <= 3
        return cls(names, topic, short and bool(_PRONOUN.search(text)), short and bool(_OPENER.match(text)))


def retrieve(question: str, earlier: Sequence[str], find: Callable[[str], list[Hit]]) -> list[Hit]:
    """What `find` gives for `question`, read in the light of the `earlier` questions, which are oldest first.

    A pronoun brings the subject along. Any other short question does so only if some passage is about both.
    """
    asked = _Question.of(question)
    carried = _carried(asked, *_subject(earlier[-REMEMBERED_QUESTIONS:]))
    if not carried:
        return find(question)
    own, subject = _terms(asked.names + asked.topic), _terms(carried)
    hits = find(f"{question} {' '.join(carried)}")
    about = [(bool(own & terms), bool(subject & terms)) for terms in map(_hit_terms, hits)]
    if own and (True, True) not in about and not (asked.refers_back and not asked.names):
        alone = find(question)
        if not asked.continues or any(own & _hit_terms(hit) for hit in alone):
            return alone
    order = sorted(range(len(hits)), key=lambda at: about[at] != (True, True))
    return [hits[at] for at in order]


def _subject(earlier: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names and the topic that the conversation has arrived at."""
    names: list[str] = []
    topic: list[str] = []
    for asked in map(_Question.of, earlier):
        if asked.refers_back or asked.continues or not (asked.names or asked.topic):
            names = asked.names or names
            topic = (asked.topic or topic) if names else (topic or asked.topic)
        else:
            names, topic = asked.names, asked.topic
    return names, topic


def _carried(asked: _Question, names: list[str], topic: list[str]) -> list[str]:
    if asked.names:
        words = (names or topic) if asked.refers_back else topic if asked.continues and not asked.topic else []
    elif asked.refers_back or asked.continues:
        words = names if names and asked.topic else names + topic
    else:
        words = names if 0 < len(asked.topic) <= 2 else []
    return [word for word in dict.fromkeys(words) if word not in asked.names + asked.topic][-_MOST_CARRIED:]


def _terms(words: list[str]) -> set[str]:
    return set(query_terms(" ".join(words)))


def _hit_terms(hit: Hit) -> set[str]:
    return _terms([hit.source, hit.location.heading or "", hit.table_header or "", hit.text])
