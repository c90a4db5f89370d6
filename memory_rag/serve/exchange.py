"""One request of a client that keeps its own history: what the model gets besides, and what is stored of it.

Only the newest user message and its answer are stored, so text that was forgotten does not come back with the history.
An id is a hash of what was said, a dot, and the place in the session: a retry of the newest turn or a tool round stores
nothing twice, while the same words said again later are stored again.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from memory_rag.agent.model import Budget
from memory_rag.answer.citations import without_marks
from memory_rag.answer.recall import Recall, Retrieval
from memory_rag.answer.section import FRAME, Numbering, section
from memory_rag.answer.turn import ROUGH, Turn, quoted_message
from memory_rag.chat.meter import MESSAGE_OVERHEAD, Meter
from memory_rag.errors import InputError
from memory_rag.memory import Memory, backend_of
from memory_rag.messages import Media, Message
from memory_rag.models.chat_assembly import Completion
from memory_rag.people.sessions import add_metadata
from memory_rag.records import Answer, content_hash
from memory_rag.serve.answering import Answering, Upstream
from memory_rag.serve.openai_shapes import ClientMessage, CompletionRequest
from memory_rag.text.inserted import COMPACTION_REQUEST, typed
from memory_rag.text.render import label

_SOURCES = "\n\nSources:"
_LISTED_SOURCES = re.compile(rf"{_SOURCES}(?:\n\[\d+\] [^\n]*)+\s*\Z")
_INTERLEAVED = 50  # Messages of other chats that may share the session.
_LEAST_ROOM = 500  # If the window's size is a guess, keep this many tokens for passages however long the history is.
# How Open WebUI asks for a title, tags or follow-ups, and Codex for a summary. They are not the user's words.
_BACKGROUND_TASKS = ("### Task:", COMPACTION_REQUEST)
_ATTACHMENT = Message("user", Media(media_type="image/png", data=b"."))


class Exchange:
    def __init__(
        self,
        request: CompletionRequest,
        memory: Memory,
        how: Answering,
        *,
        user: str | None,
        groups: Sequence[str],
        session: str,
        metadata: dict[str, Any] | None = None,
    ):
        """`metadata` is stored with the question."""
        self._metadata = metadata or {}
        request.check_options(how.pass_options)
        self._request, self._memory, self._how = request, memory, how
        self._chat = memory.conversation(session, user=user)
        self._ids = _ids(request.messages, session)
        asked = [at for at, message in enumerate(request.messages) if message.role == "user"]
        if not asked:
            raise InputError("messages must hold a user's message.")
        self._is_background_task = request.messages[asked[-1]].text.lstrip().startswith(_BACKGROUND_TASKS)
        words = list(map(_words, request.messages))
        self._asked = next((at for at in reversed(asked) if words[at] or not request.messages[at].text), asked[-1])
        text, spoken = words[self._asked], zip(request.messages, words[: self._asked], strict=False)
        earlier = [Message("user" if one.role == "user" else "assistant", said) for one, said in spoken if said]
        self._said = self._ids[self._asked]
        self._after = content_hash(request.messages[self._asked - 1].text if self._asked else "")[:8]
        self._recent = self._chat.page(limit=2 * len(self._ids) + _INTERLEAVED, newest=True)
        resent = set(self._ids)
        self._in_history = {message.id or "" for message in self._recent if _hash_in(message.id) in resent}
        recall = Recall(
            backend_of(memory),
            user,
            Retrieval(profile_tokens=how.profile_tokens),
            groups=groups,
            max_tokens=how.memory_tokens,
            meter=how.upstream.meter if how.upstream else ROUGH,
        )
        self._today = recall.today()
        self._turn = Turn(self._chat, text, earlier, None if self._is_background_task else recall, names=[user])

    def prepare(self, upstream: Upstream, budget: Budget) -> dict[str, Any]:
        """The client's request body, with the passages that fit added to its system prompt or its question."""
        body, meter = self._request.passed_on(), upstream.meter
        upstream.model.warn_if_assumed(budget, self._turn.warnings)
        room = budget.room - budget.margin - _cost(body, meter) - meter.text(FRAME)
        hits = self._turn.recall(max(room, _LEAST_ROOM) if budget.assumed else room, held=self._in_history)
        self._turn.numbering.show(passages := self._turn.numbering.proposed(chain(*hits or ())))
        self._drop_old_marks(body["messages"])
        if passages and self._how.beside_message:
            _put_before(body["messages"][self._asked], section(passages, self._today))
        elif passages:
            _add_to_system_prompt(body["messages"], section(passages, self._today))
        return body

    def without_passages(self) -> dict[str, Any] | None:
        """The body to try again with when the server found the request too large, if the passages may be why."""
        if not self._turn.numbering.shown:
            return None
        self._turn.numbering = Numbering()
        self._turn.warnings.add("The request did not fit the model with its passages. Give --context-length.")
        return self._request.passed_on()

    def finish(self, completion: Completion) -> tuple[str, dict[str, Any]]:
        """Store the exchange. Returns the text to add to the answer, and the fields to add to the response."""
        answer = self._turn.cite(Message("assistant", completion.text))
        if completion.finish_reason is None:
            self._turn.warnings.add(
                "The model's stream broke off, so its answer may be incomplete and is not remembered."
            )
        self._store(answer if completion.finish_reason and completion.text and not completion.tool_calls else None)
        return self._additions(answer)

    def quote(self) -> tuple[str, dict[str, Any]]:
        """With no model: the whole answer, and the fields to add to the response."""
        answer = self._turn.quote(held=self._in_history)
        self._store(answer)
        sources, fields = self._additions(answer)
        return answer.text + sources, fields

    def _store(self, answer: Answer | None) -> None:
        if (self._request.store is False and not self._how.always_remember) or self._is_background_task:
            return
        last, start = self._chat.last, f"{self._said}.{self._after}."
        if last and last.turn and last.turn.startswith(start):
            if self._metadata:  # A retry, or a later round of tools, is now the response that the turn ends with.
                add_metadata(backend_of(self._memory).store, self._chat.user, last.turn, self._metadata)
            if last.role == "assistant":
                return
            turn = last.turn
        else:
            turn = f"{start}{last.position if last else 0}"
        asked = Message("user", self._turn.question, id=turn, turn=turn, metadata=self._metadata)
        new = [asked] if self._turn.question else []
        if answer:
            answer_id = f"{_answer_id(self._said, answer.text)}.{turn.partition('.')[2]}"
            said = quoted_message(answer) if answer.quoted else Message("assistant", answer.text)
            new.append(replace(said, id=answer_id, turn=turn))
        self._turn.store(new, answered=bool(answer and not answer.quoted), once=True)

    def _additions(self, answer: Answer) -> tuple[str, dict[str, Any]]:
        sources = ""
        if self._how.show_sources and answer.citations and not (self._request.model_extra or {}).get("response_format"):
            sources = _SOURCES + "".join(f"\n[{one.number}] {label(one)}" for one in answer.citations)
        return sources, {
            "citations": answer.citations,
            "unmatched": answer.unmatched,
            "unsupported": answer.unsupported,
            "warnings": answer.warnings,
        }

    def _drop_old_marks(self, messages: list[dict[str, Any]]) -> None:
        cited = {_hash_in(message.id) for message in self._recent if message.citations}
        for message, message_id in zip(messages, self._ids, strict=True):
            if message_id in cited and isinstance(text := message.get("content"), str):
                message["content"] = without_marks(_LISTED_SOURCES.sub("", text))


def _words(message: ClientMessage) -> str:
    """What the user or the assistant said. A coding agent writes into the user's turn too."""
    if message.role != "user":
        return message.text if message.role == "assistant" else ""
    return message.text if (own := typed(message.text)) == message.text.strip() else own


def _ids(messages: Sequence[ClientMessage], session: str) -> list[str]:
    """The hash that each message's id would have if stored. It depends on all the earlier user messages."""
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


def _put_before(message: dict[str, Any], text: str) -> None:
    own = message.get("content") or ""
    message["content"] = [{"type": "text", "text": text}, *own] if isinstance(own, list) else f"{text}\n\n{own}"


def _cost(body: dict[str, Any], meter: Meter) -> int:
    tokens = meter.text(json.dumps(body.get("tools") or "", ensure_ascii=False))
    for message in body["messages"]:
        content = message.get("content")
        for part in content if isinstance(content, list) else [{"type": "text", "text": content}]:
            tokens += meter.text(part.get("text") or "") if part["type"] == "text" else meter.message(_ATTACHMENT)
        tokens += MESSAGE_OVERHEAD + meter.text(json.dumps(message.get("tool_calls") or "", ensure_ascii=False))
    return tokens
