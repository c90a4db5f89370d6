"""Changes to a user's facts that a model proposes. Each must rest on that user's own words."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pydantic

from memory_rag.agent.reply import FactChange, Tally
from memory_rag.checks import MAX_FACT_CHARS
from memory_rag.errors import InputError, MemoryRagError
from memory_rag.memory import Memory
from memory_rag.messages import Message
from memory_rag.records import Fact, Origin
from memory_rag.text.words import query_terms

_SHORTEST_EVIDENCE = 4
_PARTICULAR = re.compile(r"(?<=[^.!?\s]\s)[A-Z]\w+|\w*\d\w*")  # Names and numbers: what a model invents.
_ASKS_TO_FORGET = re.compile(r"\b(?:forget|delete|erase|remove|(?:not|n.t|stop) remember)", re.IGNORECASE)
_QUOTES = str.maketrans("‘’“”", "''\"\"")


class Proposal(pydantic.BaseModel):
    evidence: str = ""
    action: Literal["add", "update", "delete", "nothing"]
    id: str | None = None
    text: str | None = None
    key: str | None = None
    topics: list[str] | None = None


@dataclass(frozen=True)
class _Accepted:
    proposal: Proposal
    source: Message
    old: Fact | None


class FactEditor:
    """Checks proposals as they come, and applies them once the turn is stored, so a failed run changes nothing."""

    def __init__(self, memory: Memory, *, user: str | None, user_name: str | None, session: str | None) -> None:
        self._memory, self._user, self._session = memory, user, session
        self._known_words = f"user {user or ''} {user_name or ''}"
        self._accepted: list[_Accepted] = []

    def related(self, words: str, limit: int) -> list[Fact]:
        """The user's current facts, or the `limit` that bear most on `words`."""
        facts = {fact.id: fact for fact in sorted(self._memory.facts(user=self._user), key=lambda f: f.time)[::-1]}
        if len(facts) <= limit or not words.strip():
            return list(facts.values())[:limit]
        hits = self._memory.search(words[:4000], k=limit, user=self._user, kinds=["fact"])
        return [facts[id_] for id_ in dict.fromkeys([*(hit.id for hit in hits), *facts]) if id_ in facts][:limit]

    def propose(self, proposal: Proposal, said: Sequence[Message]) -> None:
        """Accept a change that one of the user's messages in `said` bears out, or raise an `InputError`."""
        source = next((message for message in reversed(said) if _quotes(proposal.evidence, message.text)), None)
        if source is None:
            raise InputError("its evidence is not a quotation from the user's message.")
        old = None
        if proposal.action != "add":
            old = next((fact for fact in self._memory.facts(user=self._user) if fact.id == proposal.id), None)
            if old is None:
                raise InputError("the user has no current fact with that id.")
        if proposal.action != "delete":
            text = (proposal.text or "").strip()
            if not 0 < len(text) <= MAX_FACT_CHARS:
                raise InputError(f"its text must have 1 to {MAX_FACT_CHARS:,} characters.")
            known = " ".join([self._known_words, old.text if old else "", *(message.text for message in said)])
            shares_a_word = _terms(text) & _terms(proposal.evidence) - {"user"}
            if not shares_a_word or _terms(" ".join(_PARTICULAR.findall(text))) - _terms(known):
                raise InputError("its text says what the user did not. Keep to the user's own words.")
        self._accepted.append(_Accepted(proposal, source, old))

    def apply(self, tally: Tally) -> list[FactChange]:
        """Make the accepted changes, and return those that changed something."""
        accepted, self._accepted = self._accepted, []
        changes = []
        for one in accepted:
            try:
                changes += (
                    self._delete(one.old, one) if one.old and one.proposal.action == "delete" else self._store(one)
                )
            except MemoryRagError as error:
                tally.warn(f"A fact could not be changed: {error}")
        return changes

    def _origin(self, source: Message) -> Origin | None:
        return Origin(session=self._session, message=source.id) if self._session and source.id else None

    def _delete(self, fact: Fact, accepted: _Accepted) -> list[FactChange]:
        if (origin := self._origin(accepted.source)) and _ASKS_TO_FORGET.search(accepted.source.text):
            self._memory._withhold(origin, self._user)
        return [FactChange(action="delete", fact=fact)] if self._memory.forget(user=self._user, fact=fact.id) else []

    def _store(self, accepted: _Accepted) -> list[FactChange]:
        proposal, source, old = accepted.proposal, accepted.source, accepted.old
        before = self._memory.facts(user=self._user)
        write = (
            partial(self._memory.update_fact, old.id)
            if old
            else partial(self._memory.remember, key=(proposal.key or "").strip() or None)
        )
        fact = write(
            proposal.text or "",
            user=self._user,
            topics=[topic for topic in proposal.topics or () if topic.strip()] or None,
            time=source.time,
            origin=self._origin(source),
        )
        if any(known.id == fact.id for known in before):
            return []
        replaces = old or (fact.key and any(known.key == fact.key for known in before))
        return [FactChange(action="update" if replaces else "add", fact=fact)]


def _quotes(evidence: str, message: str) -> bool:
    quoted, whole = _normal(evidence), _normal(message)
    return bool(quoted) and quoted in whole and len(quoted.encode()) >= min(_SHORTEST_EVIDENCE, len(whole))


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_QUOTES).casefold().split()).strip("\"'.!,。 ")


def _terms(text: str) -> set[str]:
    return {term for term in query_terms(text) if not term.startswith("~")}
