"""Questions that were saved for `eval`, as JSON lines in a document of their asker's.

It has no passages, or each question would find itself.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

from memory_rag.checks import MAX_QUERY_CHARS, checked_text
from memory_rag.errors import InputError
from memory_rag.retrieval.lookup import is_name_of
from memory_rag.store import scopes
from memory_rag.store.ledger import derived, parts
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.writer import Write, Writer

NAME = "saved-questions.jsonl"


def save(writer: Writer, user: str | None, groups: Sequence[str], question: str, expected: str) -> None:
    question, expected = (checked_text(text, "A case", MAX_QUERY_CHARS).strip() for text in (question, expected))
    if not (question and expected):
        raise InputError("A saved case needs a question, and a source or a phrase.")
    with writer.writing(scopes.personal(user)) as write:
        column = column_for(write.tx, scopes.readable(user, groups), expected)
        case = {"question": question, column: expected} | ({"user": user} if user else {})
        source = parts.find_source(write.tx, write.scope, "document", NAME)
        saved = "".join(part.text for part in parts.of_source(write.tx, source)) if source else ""
        if (line := json.dumps(case, ensure_ascii=False) + "\n") not in saved:
            write.put_document(NAME, saved + line, [], datetime.now(UTC), {})


def column_for(tx: Transaction, readable: Iterable[str], expected: str) -> str:
    """Whether what was expected is the name of a source or a phrase."""
    sources = (source for scope in readable for source in parts.sources(tx, scope) if source.kind != "fact")
    named = (one.name == expected or (one.kind == "document" and is_name_of(expected, one.name)) for one in sources)
    return "source" if any(named) else "phrase"


def remove(write: Write, is_unwanted: Callable[[str], bool]) -> int:
    """Remove the saved questions of which any text is unwanted, and return how many there were."""
    source = parts.find_source(write.tx, write.scope, "document", NAME)
    saved = parts.of_source(write.tx, source) if source else []
    if not saved or write.passages_of(saved[0]):  # The user's own document of that name.
        return 0
    lines = saved[0].text.split("\n")[:-1]
    texts = ([value for key, value in json.loads(line).items() if key != "user"] for line in lines)
    kept = [line for line, values in zip(lines, texts, strict=True) if not any(map(is_unwanted, values))]
    if not kept:
        derived.remove(write.tx, saved)
    elif kept != lines:
        write.put_document(NAME, "".join(f"{line}\n" for line in kept), [], saved[0].time, {})
    return len(lines) - len(kept)
