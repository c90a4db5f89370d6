"""A stored answer, held against its sources as they are today."""

from dataclasses import replace
from typing import Any

from memory_rag.answer.checking import checked
from memory_rag.ingest.documents import Groups
from memory_rag.messages import Message
from memory_rag.records import Answer, Citation
from memory_rag.store import scopes
from memory_rag.store.ledger import derived, parts
from memory_rag.store.ledger.derived import Standing
from memory_rag.store.store import Store


def reviewed(store: Store, answer: Message, user: str | None, groups: Groups) -> list[tuple[Citation, Standing]]:
    """Each citation with its standing, and with its quote if it is intact."""
    citations, standings = list[Citation](), list[Standing]()
    with store.ledger.read() as tx:
        for one in answer.citations:
            standing, link = derived.cited(tx, scopes.readable(user, groups), one)
            text = parts.excerpt(tx, link.from_part_id, link.start, link.stop) if link and standing == "intact" else ""
            citations.append(replace(one, text=text))
            standings.append(standing)
    quoted = checked(answer.text, citations, {one.number: one.text for one in citations}, "")[0]
    return [(replace(one, text=""), standing) for one, standing in zip(quoted, standings, strict=True)]


def doubts(answer: Answer, stored: Message) -> dict[str, Any]:
    """The metadata that keeps what was doubtful about a model's answer. It has offsets, and none of the words."""
    spans = [[at, at + len(one)] for one in answer.unsupported if (at := stored.text.find(one)) >= 0]
    noted = {"unsupported": spans, "sourceless": not (stored.citations or stored.draws_on)}
    return {key: value for key, value in noted.items() if value}
