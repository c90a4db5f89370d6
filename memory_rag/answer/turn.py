"""The one way from a question to a stored answer. The agent, the servers and the command line all take it."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from memory_rag.answer.citations import resolve, uncited_sources, without_marks
from memory_rag.answer.quotations import quote
from memory_rag.answer.recall import Recall, Recalled, Retrieval
from memory_rag.answer.section import NOTHING_FOUND, Numbering
from memory_rag.backend import Backend
from memory_rag.chat.conversation import Conversation, for_model, log_of
from memory_rag.chat.meter import Meter
from memory_rag.chat.wire import checked_messages, words_of
from memory_rag.language.question import parse
from memory_rag.language.repeats import Claims
from memory_rag.language.sentences import QUESTION_MARKS
from memory_rag.language.words import content_terms
from memory_rag.messages import MODEL_STATE, Message
from memory_rag.people.reach import REDACTED
from memory_rag.records import Answer, Hit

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
        self._asked = source.parse(question) if source else parse("", datetime.now(UTC))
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
        return not (recalled.found or (self._asked.is_personal and any(hit.kind == "fact" for hit in recalled.profile)))

    def search(self, query: str, room: int, held: Collection[str]) -> list[Hit]:
        """The passages for one query, as it stands."""
        if self._source is None:
            return []
        return self._source.find(self._source.parse(query), room=room, exclude=held, warn=self.warnings.add).found

    def cite(self, answer: Message) -> Answer:
        """Resolve a model's `[n]` marks to the passages that it was shown."""
        citations, unmatched = resolve(words_of(answer), shown := self.numbering.shown)
        return Answer(
            text=answer.text, citations=citations, passages=shown, unmatched=unmatched, warnings=self.warnings
        )

    def tied(self, answer: Message) -> Message:
        """The answer with the passages that it cites, and those that it repeats without a mark."""
        cited, known = self.cite(answer), " ".join(filter(None, [self.question, *self._names]))
        uncited = uncited_sources(words_of(answer), cited.passages, cited.citations, known=known)
        return replace(answer, citations=tuple(cited.citations), draws_on=tuple(uncited))

    def quote(self, room: int, *, held: Collection[str] = ()) -> Answer:
        """The answer with no model. It is retrieved text, so it is never stored."""
        # Asked a second time, a question would find itself.
        hits = [
            hit
            for hit in self._relevant(room, held).found
            if not (hit.role == "user" and hit.text.rstrip().endswith(QUESTION_MARKS))
        ]
        # "And in 2023?" has too few words to choose a sentence by.
        bare = self._asked.is_follow_up and not any(map(str.isalpha, self._asked.content))
        quotations = quote(
            self._asked.after(self._earlier[-1:]) if bare else self._asked,
            hits,
            self._source.embedding if self._source else None,
        )
        citations = list({one.citation.number: one.citation for one in quotations}.values())
        return Answer(
            text="\n".join(f'"{one.text}" [{one.citation.number}]' for one in quotations) or NOTHING_FOUND,
            citations=citations,
            passages=citations,
            quoted=True,
            stop_reason="done" if quotations else "nothing_found",
            warnings=self.warnings,
        )

    def store(self, messages: Sequence[Message], *, answered: bool = False, once: bool = False) -> list[Message]:
        """Store the turn's messages. If `answered`, the last is the answer. With `once`, known ids are left out."""
        messages = [*messages[:-1], self.tied(messages[-1])] if answered else messages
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
        asked, warn = self._source.parse(f"{self.question}\n{draft}") if draft else self._asked, self.warnings.add
        return self._source.find(asked, earlier=self._earlier, room=room, exclude=held, warn=warn, profile=profile)


def lead_in(earlier: Sequence[Message]) -> tuple[str, ...]:
    """The last exchange, after the earlier questions that it followed up on. A newer name replaces an older one."""
    said = [(one.role, without_marks(words_of(one))) for one in earlier if one.role in ("user", "assistant")]
    asked, has_name = list[str](), False
    for text in [text for role, text in said if role == "user"][: -REMEMBERED_QUESTIONS - 1 : -1]:
        question = parse(text[-_ASKED_CHARS:], datetime.now(UTC))
        asked.insert(0, question.without_names() if has_name else question.text)
        has_name |= question.has_name
        if not question.is_follow_up and len(question.content) > 1:
            break
    return (*asked, *(text[:_ANSWERED_CHARS] for role, text in said[-1:] if role == "assistant" and asked))


def quoted_turn(
    backend: Backend,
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
    recall = Recall(backend, user, options, groups=groups, max_tokens=max_tokens, meter=ROUGH)
    turn = Turn(conversation, question, earlier, recall)
    later = [] if before is None else conversation.page(after=before - 1, limit=_LATER)
    answer = turn.quote(max_tokens, held=[message.id or "" for message in later])
    if before is None:
        narrowed = {ASKED_IN: list(options.sources)} if options and options.sources else {}
        turn.store([Message("user", question, metadata=narrowed)])
    return answer
