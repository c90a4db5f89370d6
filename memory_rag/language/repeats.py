"""Whether one text repeats another. An answer that does must follow its source when that is forgotten."""

import re
from dataclasses import dataclass

from memory_rag.language.sentences import sentences
from memory_rag.language.words import content_terms

# Years, small and round numbers, ordinals, hours and short decimals turn up anywhere, so they tie nothing together.
_COMMON_NUMBER = re.compile(r"\d{1,2}(?:_\d{1,2})?[a-z]{0,2}|(?:19|20)\d\ds?|\d{1,2}00+")
_MARK = re.compile(r"\[[\d, ]+\]")
_YES_OR_NO = re.compile(r"\W*(?:yes|no|correct|right|true|false)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Claims:
    """What an answer says beyond the words of its question."""

    sentences: list[set[str]]
    codes: set[str]

    @classmethod
    def of(cls, answer: str, question: str) -> "Claims":
        asked = content_terms(question)
        said = (content_terms(sentence) - asked for sentence in sentences(answer))
        claims = [new for terms in said if (new := {term for term in terms if not _COMMON_NUMBER.fullmatch(term)})]
        return cls(claims, {term for claim in claims for term in claim if any(map(str.isdigit, term))})

    def repeat(self, terms: set[str]) -> bool:
        """Whether a text with these terms gave the answer a rare code, or most of a sentence."""
        return bool(self.codes & terms) or any(2 * len(claim & terms) > len(claim) for claim in self.sentences)


def shows(answer: str, cited: str) -> bool:
    """Whether an answer gives away any of the text that it cites: by a word of it, or by a bare yes or no."""
    said = content_terms(_MARK.sub("", answer))
    return bool(said & content_terms(cited) or _YES_OR_NO.match(answer))
