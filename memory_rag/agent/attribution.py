"""Which passages an answer repeats without citing them. It must follow them when they change or are forgotten."""

import re
from collections.abc import Sequence

from memory_rag.agent.citations import rewritten
from memory_rag.records import Citation
from memory_rag.text.words import terms

_SENTENCE_END = re.compile(r"[.!?]\s|[\n。！？]")
_ASSISTANTS_WORDS = re.compile(r"^(?:Assistant|.{1,600}? \(assistant\)): .*(?:\n  .*)*", re.MULTILINE)


def uncited_sources(
    answer: str, passages: Sequence[Citation], cited: Sequence[Citation], *, known: str
) -> list[Citation]:
    """The passages that gave a sentence a number, a code, or most of its words. `known` is the question and the names.

    A false match costs the answer when the passage is forgotten, so an assistant's stock phrases do not count.
    """
    given = _content(known)
    claims = [new for part in _SENTENCE_END.split(rewritten(answer, lambda _: "")) if (new := _content(part) - given)]
    codes = {term for claim in claims for term in claim if len(term) > 1 and any(map(str.isdigit, term))}

    def is_repeated(passage: Citation) -> bool:
        own = _content(_ASSISTANTS_WORDS.sub("", passage.text) if passage.kind == "message" else passage.text)
        return bool(codes & _content(passage.text)) or any(2 * len(claim & own) > len(claim) for claim in claims)

    return [passage for passage in passages if passage not in cited and is_repeated(passage)]


def _content(text: str) -> set[str]:
    return {term for term in terms(text) if not term.startswith("~")}
