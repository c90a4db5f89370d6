"""Where sentences end."""

import re
from collections.abc import Iterator

from memory_rag.text.chunking import SENTENCE_END

QUESTION_MARKS = ("?", "？", "؟")

_ABBREVIATION = re.compile(r"(?:\b(?:al|Fig|vs|e\.g|i\.e|Dr|Mrs?|Ms|[A-Z])|(?:^|[.:] )\d)\.\Z")
_CHAT_END = re.compile(rf"{SENTENCE_END.pattern}|(?<=\w\w)(?<!etc)(?<!approx)[.!?]+(?= )")
_WORD = re.compile(r"\S")


def sentence_spans(text: str, *, chat: bool = False) -> Iterator[tuple[int, int]]:
    """Where each sentence starts and ends. None crosses a line break, or ends at "et al." or a step's number.

    In a `chat`, people start sentences in lower case too.
    """
    for line in re.finditer(r"\S.*", text):
        start = line.start()
        for end in (found.end() for found in (_CHAT_END if chat else SENTENCE_END).finditer(text, *line.span())):
            if not _ABBREVIATION.search(text[max(line.start(), end - 8) : end]):
                yield start, end
                start = found.start() if (found := _WORD.search(text, end, line.end())) else line.end()
        if start < line.end():
            yield start, start + len(text[start : line.end()].rstrip())


def sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text)]
