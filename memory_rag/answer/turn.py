"""The one way from a question to a stored answer. The agent, the servers and the command line all take it."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from memory_rag.answer.citations import resolve, uncited_sources, without_marks
from memory_rag.answer.quotations import quote
from memory_rag.answer.recall import Recall, Recalled, Retrieval
from memory_rag.answer.section import NOTHING_FOUND, Numbering
from memory_rag.chat.conversation import Conversation, for_model, log_of
from memory_rag.chat.meter import Meter
from memory_rag.chat.wire import checked_messages, words_of
from memory_rag.memory import Memory
from memory_rag.messages import MODEL_STATE, Message
from memory_rag.people.reach import REDACTED
from memory_rag.records import Citation, Hit
from memory_rag.text.questions import MARKS, has_name, is_personal, leans, without_names
from memory_rag.text.repeats import Claims
from memory_rag.text.words import content_terms

ROUGH = Meter(lambda text: len(text.encode()) // 4)
"""For quoting: no model reads the passages, so no tokenizer is needed to measure them."""

ASKED_IN = "asked_in"
"""The metadata key under which a question that was answered by quoting keeps its `sources`."""

REMEMBERED_QUESTIONS = 4
_LATER = 500
_ASKED_CHARS, _ANSWERED_CHARS = 300, 300
_DRAFT_IN_QUERY = 1000

log = logging.getLogger(__name__)


class Warnings(list[str]):
    """What went wrong without costing the answer."""

    def add(self, text: str) -> None:
        if text not in self:
            self.append(text)
            log.warning("%s", text)


@dataclass(frozen=True, kw_only=True)
class Answer:
    """An answer's text with its ties to the passages."""

    text: str
    citations: list[Citation]
    passages: list[Citation]
    """All that the answer could draw on, cited or not."""
    unmatched: list[int] = field(default_factory=list)
    """Marks in the text that cite nothing."""
    draws_on: list[Citation] = field(default_factory=list)
    """The passages that it repeats without citing them."""
    stop_reason: Literal["done", "nothing_found"] = "done"
    warnings: list[str] = field(default_factory=list)


class Turn:
    """A question, the passages that are shown for it, and what is stored of it.

    With a model: `recall`, `numbering.show`, the model's answer, `cite`, `store`. With none: `quote`, `store`.
    `earlier` is what was said before, oldest first. `names` are those of the people in the conversation.
    `began` is the transcript's mark, if the history was read before now.
    """

    def __init__(
        self,
        conversation: Conversation,
        question: str,
        earlier: Sequence[Message],
        source: Recall | None,
        *,
        names: Collection[str | None] = (),
        warnings: Warnings | None = None,
        began: int | None = None,
    ) -> None:
        self._log = log_of(conversation)
        self._began = self._log.transcript.mark() if began is None else began
        self.question, self._earlier, self._source, self._names = question, lead_in(earlier), source, names
        self._history = earlier
        self.numbering = Numbering()
        self.warnings = Warnings() if warnings is None else warnings

    def recall(self, room: int, *, held: Collection[str] = (), draft: str = "") -> Recalled | None:
        """What a model should read, in `room` tokens; None if there is no room to search for.

        `held` are the ids of the messages that the request holds anyway. A `draft` answer joins the query.
        """
        if room < 1:
            self.warnings.add("The context window has no room for retrieved passages.")
        if room < 1 or self._source is None:
            return None
        return self._relevant(room, held, without_marks(draft)[:_DRAFT_IN_QUERY], profile=True)

    def found_nothing(self, recalled: Recalled) -> bool:
        """Of the profile only facts count as something found, and only where the user asks about themself."""
        return not (
            recalled.found or (is_personal(self.question) and any(hit.kind == "fact" for hit in recalled.profile))
        )

    def search(self, query: str, room: int, held: Collection[str]) -> list[Hit]:
        """The passages for one query, as it stands."""
        return self._source.find(query, room=room, exclude=held, warn=self.warnings.add).found if self._source else []

    def cite(self, answer: Message) -> Answer:
        """Tie a model's answer to the passages that it was shown."""
        words, shown = words_of(answer), self.numbering.shown
        citations, unmatched = resolve(words, shown)
        known = " ".join(filter(None, [self.question, *self._names]))
        return Answer(
            text=answer.text,
            citations=citations,
            passages=shown,
            unmatched=unmatched,
            draws_on=uncited_sources(words, shown, citations, known=known),
            warnings=self.warnings,
        )

    def quote(self, memory: Memory, room: int, *, held: Collection[str] = ()) -> Answer:
        """The answer with no model. It is retrieved text, so it is never stored."""
        # Asked a second time, a question would find itself.
        hits = [
            hit
            for hit in self._relevant(room, held).found
            if not (hit.role == "user" and hit.text.rstrip().endswith(MARKS))
        ]
        # "And in 2023?" has too few words to choose a sentence by.
        bare = leans(self.question) and not any(map(str.isalpha, content_terms(self.question)))
        quotations = quote(" ".join([*self._earlier[-1:] * bare, self.question]), hits, memory)
        citations = list({one.citation.number: one.citation for one in quotations}.values())
        return Answer(
            text="\n".join(f'"{one.text}" [{one.citation.number}]' for one in quotations) or NOTHING_FOUND,
            citations=citations,
            passages=citations,
            stop_reason="done" if quotations else "nothing_found",
            warnings=self.warnings,
        )

    def store(
        self,
        messages: Sequence[Message],
        answer: Answer | None = None,
        *,
        once: bool = False,
    ) -> list[Message]:
        """Store the turn's messages, of which the last is the `answer`. With `once`, known ids are left out."""
        if answer:
            last = replace(messages[-1], citations=tuple(answer.citations), draws_on=tuple(answer.draws_on))
            messages = [*messages[:-1], last]
        # Reasoning may put any passage in other words, so it rests on all of them.
        shown = tuple(self.numbering.shown)
        messages = [replace(one, draws_on=shown) if MODEL_STATE in one.metadata else one for one in messages]
        stored = self._log.append(checked_messages(self._without_forgotten(messages)), imported=once, since=self._began)
        if any(one.text == REDACTED for one in stored) or not (stored or once):
            self.warnings.add("The answer is not stored: something that it drew on was forgotten meanwhile.")
        return stored

    def _without_forgotten(self, messages: Sequence[Message]) -> Sequence[Message]:
        """A client that keeps its own history still shows its model what was forgotten, and the model may repeat it."""
        if not (forgotten := self._log.transcript.forgotten_in(self._history)):
            return messages
        terms = [content_terms(text) for text in forgotten]
        return [
            replace(one, content=REDACTED, citations=(), draws_on=(), metadata={})
            if one.role == "assistant" and any(map(Claims.of(one.text, self.question).repeat, terms))
            else one
            for one in messages
        ]

    def _relevant(self, room: int, held: Collection[str], draft: str = "", *, profile: bool = False) -> Recalled:
        if self._source is None:
            return Recalled([], [])
        text, warn = f"{self.question}\n{draft}".strip(), self.warnings.add
        return self._source.find(text, earlier=self._earlier, room=room, exclude=held, warn=warn, profile=profile)


def lead_in(earlier: Sequence[Message]) -> tuple[str, ...]:
    """The last exchange, after the questions that it leant on in its turn. A newer name replaces an older one."""
    said = [(one.role, without_marks(words_of(one))) for one in earlier if one.role in ("user", "assistant")]
    asked: list[str] = []
    for text in [text for role, text in said if role == "user"][: -REMEMBERED_QUESTIONS - 1 : -1]:
        asked.insert(0, (without_names(text) if any(map(has_name, asked)) else text)[-_ASKED_CHARS:])
        if not leans(text) and len(content_terms(text)) > 1:
            break
    return (*asked, *(text[:_ANSWERED_CHARS] for role, text in said[-1:] if role == "assistant" and asked))


def quoted_turn(
    memory: Memory,
    conversation: Conversation,
    question: str,
    *,
    user: str | None,
    groups: Sequence[str],
    max_tokens: int,
    options: Retrieval | None = None,
    before: int | None = None,
) -> Answer:
    """A whole turn with no model, in a conversation that we keep.

    Quotations are not stored. With the position of a stored question as `before`, they are found for it again.
    """
    earlier = for_model(conversation).page(before=before, limit=2 * REMEMBERED_QUESTIONS, newest=True)
    recall = Recall(memory, user, options, groups=groups, max_tokens=max_tokens, meter=ROUGH)
    turn = Turn(conversation, question, earlier, recall)
    later = [] if before is None else conversation.page(after=before - 1, limit=_LATER)
    answer = turn.quote(memory, max_tokens, held=[message.id or "" for message in later])
    if before is None:
        narrowed = {ASKED_IN: list(options.sources)} if options and options.sources else {}
        turn.store([Message("user", question, metadata=narrowed)])
    return answer
