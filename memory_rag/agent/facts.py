"""Changes to a user's facts that a model proposes, by a tool or by extraction. Each must rest on the user's words."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

import pydantic

from memory_rag.agent.reply import FactChange, Tally
from memory_rag.checks import MAX_FACT_CHARS, checked_name
from memory_rag.errors import InputError, MemoryRagError
from memory_rag.language import corrections
from memory_rag.language.detection import seems_english
from memory_rag.language.phrases import phrase_finder
from memory_rag.language.question import is_one_question
from memory_rag.language.sentences import QUESTION_MARKS, sentences
from memory_rag.language.words import content_terms
from memory_rag.memory import Memory, backend_of
from memory_rag.messages import Message
from memory_rag.people import facts as versions
from memory_rag.people.selection import Selection
from memory_rag.records import Counts, Fact, Origin
from memory_rag.store import scopes
from memory_rag.store.ledger import parts

_SHORTEST_EVIDENCE = 4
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

    def __init__(
        self, memory: Memory, *, user: str | None, user_name: str | None, session: str | None, began: int | None = None
    ) -> None:
        self._memory, self._user, self._session = memory, user, session
        self._known_words = f"user {user or ''} {user_name or ''}"
        self._accepted: list[_Accepted] = []
        self._shown: set[str] = set()
        self._replaced: dict[str, str] = {}
        """For each version that this editor has replaced, the id of the next. A later proposal changes that one."""
        self._writer = backend_of(memory).writer
        self._began = self._now() if began is None else began
        self.phrases: list[str] = []
        """What the user has asked to have forgotten."""

    def _now(self) -> int:
        with self._writer.store.ledger.read() as tx:
            return tx.seq

    def _facts(self) -> list[Fact]:
        """The current and future facts: a plan can be changed before its date."""
        return [fact for fact in self._memory.facts(user=self._user, history=True) if fact.superseded_at is None]

    def related(self, words: str, limit: int) -> list[Fact]:
        """The user's facts, or the `limit` that bear most on `words`."""
        facts = {fact.id: fact for fact in sorted(self._facts(), key=lambda f: f.time)[::-1]}
        hits = self._memory.search(words[:4000], k=limit, user=self._user, kinds=["fact"]) if len(facts) > limit else []
        chosen = [id_ for id_ in dict.fromkeys([*(hit.id for hit in hits), *facts]) if id_ in facts][:limit]
        self._shown.update(chosen)
        return [facts[id_] for id_ in chosen]

    def propose(self, proposal: Proposal, said: Sequence[Message], answering: str = "") -> None:
        """Accept a change that one of the user's messages in `said` supports, or raise an `InputError`.

        `answering` is what they were replying to: "Yes, since May" takes its subject from there.
        """
        source = next((message for message in reversed(said) if _quotes(proposal.evidence, message.text)), None)
        if source is None:
            raise InputError("its evidence is not a quotation from the user's message.")
        old = None
        if proposal.action != "add":
            old = next((fact for fact in self._facts() if fact.id == proposal.id), None)
            if old is None:
                raise InputError("the user has no current fact with that id.")
            outdated = source.time is not None and source.time < old.time <= datetime.now(UTC)
            if outdated and proposal.action == "delete":
                raise InputError("the fact is newer than the message.")
            if not self._justifies(proposal, _sentence_with(proposal.evidence, source.text), old):
                raise InputError("its evidence does not say that this fact has changed or should be forgotten.")
        if proposal.action != "delete":
            text = (proposal.text or "").strip()
            if not 0 < len(text) <= MAX_FACT_CHARS:
                raise InputError(f"its text must have 1 to {MAX_FACT_CHARS:,} characters.")
            asked = " ".join(one for one in sentences(answering) if one.endswith(QUESTION_MARKS))
            known = " ".join([self._known_words, old.text if old else "", asked, *(message.text for message in said)])
            shares_a_word = content_terms(text) & content_terms(f"{proposal.evidence} {asked}") - {"user"}
            if not shares_a_word or corrections.invented(
                text, source.text, known, source.time.year if source.time else 0
            ):
                raise InputError("its text says what the user did not. Keep to the user's own words.")
        self._accepted.append(_Accepted(proposal, source, old))

    def propose_forgetting(self, phrase: str, evidence: str, said: Sequence[Message]) -> Counts:
        """Accept a phrase that the user asked to have forgotten, and count what holds it; or raise an `InputError`."""
        asking = [_sentence_with(evidence, message.text) for message in said if _quotes(evidence, message.text)]
        if not any(map(corrections.asks_to_forget, asking)):
            raise InputError("its evidence is not a quotation in which the user asks to forget something.")
        if not content_terms(phrase) or not any(map(phrase_finder(phrase), (message.text for message in said))):
            raise InputError("the phrase is not among the user's words. Use the word by which they named the subject.")
        self.phrases.append(phrase)
        return self._memory.forget(user=self._user, containing=phrase, dry_run=True)

    def apply(self, tally: Tally, *, read: Sequence[Message] = ()) -> list[FactChange]:
        """Make the accepted changes, and return those that changed something. `read` is marked as learnt from."""
        accepted, self._accepted = self._accepted, []
        changes = []
        for one in sorted(accepted, key=lambda one: one.proposal.action == "delete"):
            try:
                changes += (
                    self._delete(one.old, one) if one.old and one.proposal.action == "delete" else self._store(one)
                )
            except MemoryRagError as error:
                tally.warnings.add(f"A fact could not be changed: {error}")
        for phrase in self.phrases:
            before = self._facts()
            self._memory.forget(user=self._user, containing=phrase)
            left = {fact.id for fact in self._facts()}
            changes += [FactChange(action="delete", fact=fact) for fact in before if fact.id not in left]
        if read and self._session:
            with self._writer.store.ledger.write() as tx:
                found = parts.with_uids(tx, scopes.personal(self._user), "message", [one.id or "" for one in read])
                parts.set_learned(tx, [part.id for part in found if part.source.name == self._session])
        if any(change.action == "delete" for change in changes):
            self._began = self._now()  # Our own `forget` must not block the facts that this turn still adds.
        return changes

    def _justifies(self, proposal: Proposal, sentence: str, fact: Fact) -> bool:
        """Whether the user's sentence is a reason to update or delete the fact. The cues are English."""
        if corrections.asks_to_forget(sentence):
            return True
        changed = corrections.tells_of_change(sentence)
        if proposal.action == "update":  # The old version stays as history, so weaker evidence is enough.
            return bool(changed) or not is_one_question(sentence)
        about = content_terms(" ".join([fact.text, fact.key or "", *fact.topics])) - content_terms(self._known_words)
        on_the_fact = about & content_terms(sentence) or any(
            hit.id == fact.id for hit in self._memory.context(sentence, user=self._user, kinds=["fact"]).hits
        )
        return bool(on_the_fact and (changed or not (seems_english(sentence) or is_one_question(sentence))))

    def _origin(self, source: Message) -> Origin | None:
        return Origin(session=self._session, message=source.id) if self._session and source.id else None

    def _delete(self, fact: Fact, accepted: _Accepted) -> list[FactChange]:
        request = self._origin(accepted.source) if corrections.mentions_removal(accepted.source.text) else None
        forgotten = backend_of(self._memory).eraser.forget(Selection(user=self._user, fact=fact.id), request=request)
        return [FactChange(action="delete", fact=fact)] if forgotten else []

    def _store(self, accepted: _Accepted) -> list[FactChange]:
        proposal, source, old = accepted.proposal, accepted.source, accepted.old
        before = self._facts()
        topics = [topic for topic in proposal.topics or () if topic.strip()] or None
        statement = versions.Statement.checked(proposal.text, topics, source.time, self._origin(source))
        statement, scope = replace(statement, since=self._began), scopes.personal(self._user)
        if old:
            newest = old.id
            while newest in self._replaced:
                newest = self._replaced[newest]
            fact = versions.update(self._writer, scope, newest, statement, dated=source.time is not None)
        else:
            key, sentence = (proposal.key or "").strip(), _sentence_with(proposal.evidence, source.text)
            holder = next((known for known in before if known.key == key), None)
            # A model that saw the fact under this key, and chose to add and not to update, means both to hold.
            if holder and (
                corrections.adds_another(sentence)
                or (holder.id in self._shown and not corrections.tells_of_change(sentence))
            ):
                key = ""
            fact = versions.remember(self._writer, scope, statement, checked_name(key, "key") if key else None)
        if any(known.id == fact.id for known in before):
            return []
        left = {known.id for known in self._facts()}
        self._replaced |= {known.id: fact.id for known in before if known.id not in left and fact.id in left}
        replaces = old or (fact.key and any(known.key == fact.key for known in before))
        return [FactChange(action="update" if replaces else "add", fact=fact)]


def _quotes(evidence: str, message: str) -> bool:
    quoted, whole = _normal(evidence), _normal(message)
    return bool(quoted) and quoted in whole and len(quoted.encode()) >= min(_SHORTEST_EVIDENCE, len(whole))


def _sentence_with(evidence: str, message: str) -> str:
    return next((sentence for sentence in sentences(message) if _quotes(evidence, sentence)), evidence)


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_QUOTES).casefold().split()).strip("\"'.!,。 ")
