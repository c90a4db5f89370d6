"""The agent loop, written once. It yields effects, and `run`, `stream`, `arun` and `astream` only drive it."""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from memory_rag.agent.builtin_tools import BuiltInTools, for_history
from memory_rag.agent.effects import Emit, Steps, blocking
from memory_rag.agent.extraction import Extractor, extract
from memory_rag.agent.facts import FactEditor
from memory_rag.agent.model import ServerOverflowError
from memory_rag.agent.reply import FactChange, Reply, Tally, TokenReport
from memory_rag.agent.request import Composer, History, Request
from memory_rag.agent.settings import DONE, Settings
from memory_rag.agent.summarising import summarise
from memory_rag.answer.recall import Recall, Recalled
from memory_rag.answer.section import FRAME, NOTHING_FOUND
from memory_rag.answer.turn import REMEMBERED_QUESTIONS, Turn
from memory_rag.chat.conversation import for_model, log_of
from memory_rag.chat.window import tool_cap
from memory_rag.chat.wire import words_of
from memory_rag.checks import MAX_METADATA_BYTES
from memory_rag.errors import ContextWindowError, InputError, MemoryRagError, ModelError
from memory_rag.messages import MODEL_STATE, Message
from memory_rag.models.chat_assembly import Completion
from memory_rag.records import Hit, StopReason

AUTO_LOOPS = 10

_IMPROVE = "Check your answer and improve it. Reply with only the whole improved answer."
_IMPROVE_OR_END = f"{_IMPROVE} If it needs no change, reply with only {DONE}"
_CONTINUE = Message("user", "Continue.")
_SHRINK = 0.7
_STOP_REASONS: dict[str | None, StopReason] = {"length": "length", "content_filter": "refused", None: "interrupted"}


@dataclass(frozen=True)
class _Draft:
    text: str
    stop_reason: StopReason
    emitted: bool = False
    output: Any = None


def run(settings: Settings, task: Message | None, *, stream: bool) -> Steps[Reply]:
    """Answer `task`, or continue the turn. Nothing is stored until the answer is whole, and then all at once."""
    tally = Tally()
    yield from settings.model.detect_window()
    settings.model.warn_if_assumed(settings.model.budget(settings.window.fit), tally.warnings)
    if policy := settings.window.summary:
        model = settings.models[policy.model]
        try:
            yield from summarise(
                settings.conversation, policy, settings.window.fit, model, settings.meter, tally, everything=False
            )
        except ModelError as error:
            tally.warnings.add(f"The summary was not updated: {error}")
    state = yield from blocking(lambda: _Run(settings, task, tally))
    if not state.has_input():
        raise InputError("There is no turn to continue. Give the agent a task.")
    answer = yield from state.answer(stream=stream)
    if stream and answer.text and not answer.emitted:
        yield Emit(answer.text)
    return (yield from state.finish(answer))


def measure(settings: Settings, task: Message | None) -> Steps[TokenReport]:
    """The tokens of the request that `task` would make, or with none, of the conversation as it stands."""
    yield from settings.model.detect_window()
    return (yield from blocking(lambda: _Run(settings, task, Tally()).preview(search=task is not None)))


class _Run:
    """The state of one run."""

    def __init__(self, settings: Settings, task: Message | None, tally: Tally) -> None:
        self._settings, self._tally = settings, tally
        began = log_of(settings.conversation).transcript.mark()
        self._history = History(settings, task)
        inputs = [words_of(message) for message in self._history.turn if self._history.is_input(message)]
        self._turn = Turn(
            settings.conversation,
            "\n".join(inputs[:1] + inputs[1:][-1:]),
            self._history.last(REMEMBERED_QUESTIONS) if settings.recall else [],
            settings.recall,
            names=(settings.user, settings.user_name),
            warnings=tally.warnings,
            began=began,
        )
        self._composer = Composer(settings, self._history, self._turn.numbering)
        self._new = [] if task is None else [task]
        self._tool_traffic: list[Message] = []
        self._hits: Recalled | None = None
        self._ceiling: int | None = None
        self._request: Request
        self._editor: FactEditor | None = None
        if settings.facts is not None:
            session = settings.conversation.session
            self._editor = FactEditor(settings.facts, user=settings.user, user_name=settings.user_name, session=session)

    def has_input(self) -> bool:
        return any(message.role != "system" for message in self._history.view(self._history.turn))

    def preview(self, *, search: bool) -> TokenReport:
        self._prepare([], draft="" if search else None)
        return self._request.tokens

    # Answering

    def answer(self, *, stream: bool) -> Steps[_Draft]:
        """Draft, and improve the draft for each further loop. Only an answer known to be the last is streamed."""
        auto = self._settings.max_loops == "auto"
        loops = self._settings.max_loops if isinstance(self._settings.max_loops, int) else AUTO_LOOPS
        live = stream and not auto and self._settings.output is None
        best = yield from self._loop([], draft="", live=live and loops == 1)
        for number in range(2, loops + 1):
            if best.stop_reason in ("refused", "nothing_found") or (auto and _says_done(best.text)):
                break
            review = [Message("assistant", best.text), Message("user", _IMPROVE_OR_END if auto else _IMPROVE)]
            again = best.text if self._settings.rag_every_loop else None
            try:
                new = yield from self._loop(review, draft=again, live=live and number == loops)
            except ContextWindowError as error:
                self._tally.warnings.add(f"The draft was not improved further: {error}")
                break
            if auto and _without_done(new.text) in ("", best.text):
                break
            best = new if new.text else best
        else:
            best = replace(best, stop_reason="max_loops") if auto and not _says_done(best.text) else best
        return (yield from self._structured(replace(best, text=_without_done(best.text)) if auto else best))

    def _loop(self, review: list[Message], *, draft: str | None, live: bool) -> Steps[_Draft]:
        """One whole answer, tool rounds included. It retrieves for the task plus `draft`, unless that is None."""
        settings = self._settings
        before = len(self._tool_traffic)
        for rounds_left in range(settings.max_tool_rounds, -1, -1):
            tail = [*self._tool_traffic[:before], *review, *self._tool_traffic[before:]]
            instructions = yield from blocking(partial(self._prepare, tail, draft=draft))
            required = draft == "" and settings.recall and settings.recall.options.required
            if required and self._hits and self._turn.found_nothing(self._hits):
                return _Draft(NOTHING_FOUND, "nothing_found")
            draft = None
            completion = yield from self._call(instructions, tail, live=live, may_use_tools=rounds_left > 0)
            if completion.tool_calls and not (rounds_left or completion.text):  # The server ignored tool_choice.
                completion = yield from settings.model.complete(self._request.messages, self._tally, stream=live)
            if not completion.tool_calls or not rounds_left:
                break
            if live and completion.text:
                yield Emit("\n\n")
            yield from self._use_tools(completion)
        reason = _STOP_REASONS.get(completion.finish_reason, "done" if rounds_left else "max_tool_rounds")
        return _Draft(completion.text, reason, emitted=live)

    def _call(self, instructions: str, tail: list[Message], *, live: bool, may_use_tools: bool) -> Steps[Completion]:
        settings = self._settings
        complete = partial(
            settings.model.complete,
            tally=self._tally,
            tool_tokens=self._request.tokens.tools,
            stream=live,
            tools=settings.tools.schemas,
            tool_choice="none" if settings.tools.schemas and not may_use_tools else None,
            response_format=settings.output and settings.output.response_format,
        )
        try:
            completion = yield from complete(self._request.messages)
        except ServerOverflowError:
            refused = self._request.tokens.total
            self._ceiling = int(refused * _SHRINK)
            yield from blocking(lambda: self._compose(instructions, tail))
            if self._request.tokens.total >= refused:
                raise
            completion = yield from complete(self._request.messages)
        self._turn.numbering.show(self._request.passages)
        return completion

    def _use_tools(self, completion: Completion) -> Steps[None]:
        if completion.finish_reason is None and completion.tool_calls[-1].arguments == "{}":
            raise ModelError("The stream ended in the middle of a tool call. Try again.")
        recent = yield from blocking(self._history.turn_before)
        built_in = BuiltInTools(
            conversation=for_model(self._settings.conversation),
            numbering=self._turn.numbering,
            find=self._search_for_tool,
            browser=self._settings.browser,
            room=self._room_for_tool(),
            count=self._settings.meter.text,
            editor=self._editor,
            said=[message for message in (*recent, *self._history.turn) if message.role == "user"],
        )
        call = Message(
            "assistant",
            completion.text,
            name=self._settings.name,
            tool_calls=completion.tool_calls,
            metadata={MODEL_STATE: {"model": self._settings.model.name, **completion.state}}
            if completion.state
            else {},
            time=datetime.now(UTC),
        )
        results = yield from self._settings.tools.run(completion.tool_calls, built_in)
        self._tool_traffic += [call, *results]

    def _structured(self, answer: _Draft) -> Steps[_Draft]:
        """The answer with its validated output. The model gets one chance to mend an invalid one."""
        output = self._settings.output
        if output is None or answer.stop_reason in ("refused", "nothing_found"):
            return answer
        try:
            return replace(answer, output=output.parse(answer.text))
        except ModelError as error:
            review = [Message("assistant", answer.text), Message("user", f"{error} Reply with only the correct JSON.")]
        mended = yield from self._loop(review, draft=None, live=False)
        return replace(mended, output=output.parse(mended.text))

    # Building the request

    def _prepare(self, tail: list[Message], *, draft: str | None) -> str:
        instructions = self._composer.instructions()
        recall = self._settings.recall
        if draft is not None and recall and recall.options.automatic:
            room, held = self._composer.room_for_passages(instructions, self._current_turn(tail))
            self._hits = self._turn.recall(room, held=held, draft=draft)
        self._compose(instructions, tail)
        return instructions

    def _compose(self, instructions: str, tail: list[Message]) -> None:
        self._request = self._composer.compose(instructions, self._current_turn(tail), self._hits, self._ceiling)

    def _current_turn(self, tail: list[Message]) -> list[Message]:
        turn = self._history.view(self._history.turn)
        spoken = [message.role for message in turn if message.role != "system"]
        # Servers would take an answer at the very end for the start of the reply.
        return [*turn, *([_CONTINUE] if spoken[-1:] == ["assistant"] else []), *self._history.view(tail)]

    def _room_for_tool(self) -> int:
        return tool_cap(self._settings.window.fit, self._request.tokens.window) - self._settings.meter.text(FRAME)

    def _search_for_tool(self, query: str, narrowed: Recall | None) -> list[Hit]:
        turn = self._turn
        if narrowed:
            turn = Turn(self._settings.conversation, query, [], narrowed, warnings=self._tally.warnings)
        return turn.search(query, self._room_for_tool(), self._request.held)

    # Recording

    def finish(self, answer: _Draft) -> Steps[Reply]:
        """Store the turn, and only then change the facts that were drawn from it."""
        settings = self._settings
        message = Message(
            "assistant",
            answer.text if answer.output is None else answer.output,
            name=settings.name,
            metadata={} if answer.stop_reason == "done" else {"stop_reason": answer.stop_reason},
        )
        cited = self._turn.cite(message)
        if not answer.text.strip() and answer.stop_reason == "done":
            self._tally.warnings.add("The model's answer is empty.")
        traffic = [self._for_history(one) for one in self._tool_traffic]
        said = [*self._new, *traffic, message]
        stored = yield from blocking(lambda: self._turn.store(said, answered=True))
        changes = yield from self._change_facts()
        return Reply(
            **vars(
                replace(cited, text=answer.text, stop_reason=answer.stop_reason, warnings=list(self._tally.warnings))
            ),
            changes=changes,
            output=answer.output,
            usage=self._tally.usage,
            tokens=self._request.tokens,
            message=stored[-1] if stored else message,
            request=list(self._request.messages),
        )

    def _for_history(self, message: Message) -> Message:
        if message.role == "tool":
            return for_history(message) if self._settings.tools.is_built_in(message.name) else message
        return message if len(json.dumps(message.metadata)) <= MAX_METADATA_BYTES else replace(message, metadata={})

    def _change_facts(self) -> Steps[list[FactChange]]:
        settings, editor = self._settings, self._editor
        changes: list[FactChange] = []
        if editor is None:
            return changes
        answered = any(message.role == "assistant" for message in self._history.turn)
        said = [message for message in self._history.turn if message.role == "user" and message.text.strip()]
        try:
            changes += yield from blocking(lambda: editor.apply(self._tally))
            if (options := settings.extraction) and said and not answered and not editor.phrases:
                extractor = Extractor(options, settings.models[options.model], settings.meter, self._tally)
                before = yield from blocking(self._history.turn_before)
                yield from extract(extractor, editor, said, before)
                changes += yield from blocking(lambda: editor.apply(self._tally, read=said))
        except MemoryRagError as error:
            self._tally.warnings.add(f"No facts were extracted: {error}")
        return changes


def _says_done(text: str) -> bool:
    return _without_done(text) != text


def _without_done(text: str) -> str:
    return "" if text.strip("<>.*`! ").upper() == "DONE" else text.replace(DONE, "").strip()
