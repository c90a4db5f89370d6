"""One request of a client that keeps its own history: what the model gets besides, and what is stored of it.

Only the newest user message and its answer are stored, so text that was forgotten does not come back with the history.
An id is a hash of what was said, a dot, and the place in the session: a retry of the newest turn or a tool round stores
nothing twice, while the same words said again later are stored again.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from memory_rag.agent.attribution import uncited_sources
from memory_rag.agent.citations import resolve, rewritten
from memory_rag.agent.model import Budget
from memory_rag.agent.reply import Tally
from memory_rag.agent.section import section
from memory_rag.chat.meter import MESSAGE_OVERHEAD, Meter
from memory_rag.errors import InputError
from memory_rag.memory import Memory
from memory_rag.messages import Media, Message
from memory_rag.models.chat_assembly import Completion
from memory_rag.records import Citation, Hit, content_hash
from memory_rag.serve.answering import Answering, Question
from memory_rag.serve.openai_shapes import ClientMessage, CompletionRequest
from memory_rag.text.render import label

_SOURCES = "\n\nSources:"
_LISTED_SOURCES = re.compile(rf"{_SOURCES}(?:\n\[\d+\] [^\n]*)+\s*\Z")
_INTERLEAVED = 50  # Messages of other chats that may share the session.
_LEAST_ROOM = 500  # Where the window's size is only assumed, a long history must not switch the memory off.
_ATTACHMENT = Message("user", Media(media_type="image/png", data=b"."))


class Exchange:
    def __init__(self, request: CompletionRequest, memory: Memory, how: Answering, *, user: str | None, session: str):
        self._request, self._memory, self._how = request, memory, how
        self._chat = memory.conversation(session, user=user)
        self._ids = _ids(request.messages, session)
        asked = [at for at, message in enumerate(request.messages) if message.role == "user"]
        if not asked:
            raise InputError("messages must hold a user's message.")
        *earlier, text = (request.messages[at].text for at in asked)
        self._said = self._ids[asked[-1]]
        self._after = content_hash(request.messages[asked[-1] - 1].text if asked[-1] else "")[:8]
        self._recent = self._chat.page(limit=2 * len(self._ids) + _INTERLEAVED, newest=True)
        resent = set(self._ids)
        held = {message.id or "" for message in self._recent if _hash_in(message.id) in resent}
        self._question = Question(user=user, text=text, earlier=earlier, held=held)
        self._passages: list[Citation] = []
        self._tally = Tally()

    def prepare(self, budget: Budget, meter: Meter) -> dict[str, Any]:
        """The client's body, with the passages that fit beside it in its system prompt."""
        body = self._request.passed_on()
        room = budget.room - budget.margin - _cost(body, meter) - meter.text(section({1: Hit(text="", source="")}))
        room = min(max(room, _LEAST_ROOM) if budget.assumed else room, self._how.memory_tokens)
        if room < 1:
            self._tally.warn("The context window has no room for retrieved passages.")
        hits = dict(enumerate(self._question.hits(self._memory, room, self._tally), 1))
        self._passages = [Citation.of(hit, number=number) for number, hit in hits.items()]
        self._drop_old_marks(body["messages"])
        if hits:
            _add_to_system_prompt(body["messages"], section(hits))
        return body

    def finish(self, completion: Completion) -> tuple[str, dict[str, Any]]:
        """Store the exchange. Returns the text to add to the answer, and the fields to add to the response."""
        citations, unmatched = resolve(completion.text, self._passages)
        answer = None
        if completion.finish_reason is None:
            self._tally.warn("The model's stream broke off, so its answer may be incomplete and is not remembered.")
        elif completion.text and not completion.tool_calls:
            known = f"{self._question.text} {self._question.user or ''}"
            uncited = uncited_sources(completion.text, self._passages, citations, known=known)
            answer = Message("assistant", completion.text, citations=citations, draws_on=uncited)
        self._store(answer)
        return self._additions(citations, unmatched, self._tally.warnings)

    def quote(self) -> tuple[str, dict[str, Any]]:
        """With no model: the whole answer, and the fields to add to the response."""
        answer = self._question.quoted(self._memory, self._how.memory_tokens)
        self._store(None)
        sources, fields = self._additions(answer.citations, [], answer.warnings)
        return answer.text + sources, fields

    def _store(self, answer: Message | None) -> None:
        if self._request.store is False:
            return
        last, start = self._chat.last, f"{self._said}.{self._after}."
        if last and last.turn and last.turn.startswith(start):
            if last.role == "assistant":
                return
            turn = last.turn
        else:
            turn = f"{start}{last.position if last else 0}"
        new = [Message("user", self._question.text, id=turn, turn=turn)] if self._question.text else []
        if answer:
            answer_id = f"{_answer_id(self._said, answer.text)}.{turn.partition('.')[2]}"
            new.append(replace(answer, id=answer_id, turn=turn))
        self._chat.extend(new)

    def _additions(
        self, citations: list[Citation], unmatched: list[int], warnings: list[str]
    ) -> tuple[str, dict[str, Any]]:
        sources = ""
        if self._how.show_sources and citations and not (self._request.model_extra or {}).get("response_format"):
            sources = _SOURCES + "".join(f"\n[{one.number}] {_label(one)}" for one in citations)
        return sources, {"citations": citations, "unmatched": unmatched, "warnings": warnings}

    def _drop_old_marks(self, messages: list[dict[str, Any]]) -> None:
        """The marks in our earlier answers belonged to other passages, and would now point at the wrong ones."""
        cited = {_hash_in(message.id) for message in self._recent if message.citations}
        for message, message_id in zip(messages, self._ids, strict=True):
            if message_id in cited and isinstance(text := message.get("content"), str):
                message["content"] = rewritten(_LISTED_SOURCES.sub("", text), lambda _: "") or text


def _ids(messages: Sequence[ClientMessage], session: str) -> list[str]:
    """The hash in the id of each message, had it been stored. It depends on all that the user said before."""
    turn, ids = content_hash(session), []
    for message in messages:
        if message.role == "user":
            turn = content_hash(f"{turn} user {message.text}")
        ids.append(_answer_id(turn, message.text) if message.role != "user" else turn)
    return ids


def _hash_in(message_id: str | None) -> str:
    return (message_id or "").partition(".")[0]


def _answer_id(turn: str, text: str) -> str:
    return content_hash(f"{turn} assistant {_LISTED_SOURCES.sub('', text).strip()}")


def _add_to_system_prompt(messages: list[dict[str, Any]], text: str) -> None:
    """Some chat templates refuse a second system message."""
    if messages[0]["role"] not in ("system", "developer"):
        messages.insert(0, {"role": "system"})
    own = messages[0].get("content")
    if isinstance(own, list):
        own.append({"type": "text", "text": f"\n\n{text}"})
    else:
        messages[0]["content"] = f"{own}\n\n{text}" if own else text


def _cost(body: dict[str, Any], meter: Meter) -> int:
    tokens = meter.text(json.dumps(body.get("tools") or "", ensure_ascii=False))
    for message in body["messages"]:
        content = message.get("content")
        for part in content if isinstance(content, list) else [{"type": "text", "text": content}]:
            tokens += meter.text(part.get("text") or "") if part["type"] == "text" else meter.message(_ATTACHMENT)
        tokens += MESSAGE_OVERHEAD + meter.text(json.dumps(message.get("tool_calls") or "", ensure_ascii=False))
    return tokens


def _label(citation: Citation) -> str:
    return label(Hit(text="", source=citation.source, location=citation.location, kind=citation.kind))
