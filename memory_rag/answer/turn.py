"""The one way from a question to a stored answer. The agent, the servers and the command line all take it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from memory_rag.answer.checking import checked
from memory_rag.answer.citations import resolve, uncited_sources, without_marks
from memory_rag.answer.quotations import Warnings
from memory_rag.answer.recall import Recall, Recalled, Retrieval
from memory_rag.answer.section import NOTHING_FOUND, Numbering
from memory_rag.backend import Backend
from memory_rag.chat.conversation import Conversation, for_model, log_of
from memory_rag.chat.meter import Meter
from memory_rag.chat.wire import checked_messages, words_of
from memory_rag.language.question import parse
from memory_rag.language.repeats import Claims
from memory_rag.language.words import content_terms
from memory_rag.messages import MODEL_STATE, QUOTED, Message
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
        """Resolve a model's `[n]` marks to the passages that it was shown, and check its statements against them."""
        words, shown = words_of(answer), self.numbering.shown
        citations, unmatched = resolve(words, shown)
        citations, unsupported = checked(words, citations, self.numbering.labelled, " ".join(filter(None, self._names)))
        return Answer(
            text=answer.text,
            citations=citations,
            passages=shown,
            unmatched=unmatched,
            unsupported=unsupported,
            warnings=self.warnings,
        )

    def tied(self, answer: Message) -> Message:
        """The answer with the passages that it cites, and those that it repeats without a mark."""
        words, shown = words_of(answer), self.numbering.shown
        cited = resolve(words, shown)[0]
        uncited = uncited_sources(words, shown, cited, known=" ".join(filter(None, [self.question, *self._names])))
        return replace(answer, citations=tuple(cited), draws_on=tuple(uncited))

    def quote(self, *, held: Collection[str] = ()) -> Answer:
        """The answer with no model. It is retrieved text, so it must not be stored as a model's answer is."""
        if self._source is None:
            return Answer(text=NOTHING_FOUND, citations=[], passages=[], stop_reason="nothing_found", quoted=True)
        return self._source.ask(self._asked, earlier=self._earlier, exclude=held, warnings=self.warnings)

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
        said = [one for one in self._history if " ".join(one.text.split()) in forgotten]

        def repeats(answer: Message) -> bool:
            claims = Claims.of(answer.text, self.question)
            # Of the assistant's own words only codes count, since its stock phrases recur in any answer.
            return any(
                claims.repeat(content_terms(one.text) & claims.codes if one.role != "user" else content_terms(one.text))
                for one in said
            )

        blank = Message("assistant", REDACTED)
        return [
            replace(blank, id=one.id, turn=one.turn)
            if one.role == "assistant" and not one.tool_calls and repeats(one)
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
        has_name |= bool(question.names)
        if not question.is_follow_up and len(question.content) > 1:
            break
    return (*asked, *(text[:_ANSWERED_CHARS] for role, text in said[-1:] if role == "assistant" and asked))


def quoted_message(answer: Answer, metadata: Mapping[str, Any] | None = None) -> Message:
    """An answer by quotation, marked so that it is stored for people to read, and kept from searches and models."""
    noted = {**(metadata or {}), QUOTED: True, "stop_reason": answer.stop_reason}
    return Message("assistant", answer.text, citations=answer.citations, metadata=noted)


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
    metadata: Mapping[str, Any] | None = None,
) -> Answer:
    """A whole turn with no model, in a conversation that we keep.

    A stored conversation keeps the quotations, with `metadata`, for people to read again. With the position of a
    stored question as `before`, today's are found for it and nothing is stored.
    """
    earlier = for_model(conversation).page(before=before, limit=2 * REMEMBERED_QUESTIONS, newest=True)
    recall = Recall(backend, user, options, groups=groups, max_tokens=max_tokens, meter=ROUGH)
    turn = Turn(conversation, question, earlier, recall)
    later = [] if before is None else conversation.page(after=before - 1, limit=_LATER)
    answer = turn.quote(held=[message.id or "" for message in later])
    if before is None:
        narrowed = {ASKED_IN: list(options.sources)} if options and options.sources else {}
        quoted = [quoted_message(answer, metadata)]
        turn.store([Message("user", question, metadata=narrowed), *(quoted if conversation.session else [])])
    return answer
