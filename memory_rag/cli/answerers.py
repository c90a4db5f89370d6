"""The two ways in which `ask` and `chat` answer: a model writes, or the sources are quoted."""

import argparse
import textwrap
from collections.abc import Callable
from typing import Protocol

from memory_rag.answer.recall import Retrieval
from memory_rag.answer.turn import quoted_turn
from memory_rag.chat.conversation import Conversation
from memory_rag.cli.options import narrowing
from memory_rag.cli.output import note, show
from memory_rag.memory import Memory, backend_of
from memory_rag.records import Answer
from memory_rag.text.render import label

Write = Callable[[str], None]

_QUOTED = "No model is named, so these are quotations. For a written answer, add --model NAME."
_UNFINISHED = {
    "length": "The answer was cut off at the model's limit.",
    "interrupted": "The server broke off; the answer may be incomplete.",
}


class _AnyPassage(Retrieval):
    """`ask` calls the model unless every passage is clearly unrelated."""

    _strict = False


class Answerer(Protocol):
    conversation: Conversation

    def answer(self, question: str, *, write: Write | None) -> Answer:
        """The answer, whose text also goes to `write` as it comes."""

    def tokens(self) -> str: ...


class Writer:
    def __init__(self, memory: Memory, arguments: argparse.Namespace, session: str | None) -> None:
        from memory_rag.agent.agent import Agent  # Quoting does without pydantic and the OpenAI client.
        from memory_rag.agent.reply import Reply

        self._agent = Agent(
            arguments.model,
            model_options=dict(arguments.model_option or ()),
            memory=memory,
            user=arguments.user,
            groups=arguments.groups,
            session=session,
            context_length=arguments.context_length,
            memory_tokens=arguments.memory_tokens,
            retrieval=_AnyPassage(
                required=session is None, profile_tokens=arguments.profile_tokens, **narrowing(arguments)
            ),
        )
        self._last: Reply | None = None
        self.conversation = self._agent.conversation

    def answer(self, question: str, *, write: Write | None) -> Answer:
        from memory_rag.agent.reply import answer_of

        if write is None:
            reply = self._agent.run(question)
        else:
            with self._agent.stream(question) as stream:
                for text in stream:
                    write(text)
            reply = stream.reply
        self._last = reply
        return answer_of(reply)

    def tokens(self) -> str:
        if self._last is not None and self._last.message == self.conversation.last:
            return f"The last request: {self._last.tokens}"
        return f"The next request, before your message: {self._agent.tokens()}"


class Quoter:
    def __init__(self, memory: Memory, arguments: argparse.Namespace, session: str | None) -> None:
        self._memory, self._user, self._max_tokens = memory, arguments.user, arguments.memory_tokens
        self._options = Retrieval(**narrowing(arguments))
        self._groups = arguments.groups
        self.conversation = Conversation() if session is None else memory.conversation(session, user=self._user)

    def answer(self, question: str, *, write: Write | None) -> Answer:
        answer = quoted_turn(
            backend_of(self._memory),
            self.conversation,
            question,
            user=self._user,
            groups=self._groups,
            max_tokens=self._max_tokens,
            options=self._options,
        )
        if write is not None:
            write(answer.text)
        return answer

    def tokens(self) -> str:
        return f"No model is named, so nothing is sent. Quotations come from up to {self._max_tokens:,} tokens of text."


def show_sources(answer: Answer) -> None:
    """What the answer rests on. Passages that the model was given but did not cite are never shown as citations."""
    if answer.citations:
        show("\nSources:")
        for one in answer.citations:
            quote = f'\n    "{" ".join(one.quote.split())}"' if one.quote and not answer.quoted else ""
            show(f"[{one.number}] {label(one)}{quote}")
    elif answer.passages:
        shown = dict.fromkeys(map(label, answer.passages))
        show("\nThe model cited nothing. It was given these passages:\n" + "\n".join(f"- {one}" for one in shown))
    if answer.unmatched:
        show(f"\nThese marks cite no source: {' '.join(f'[{number}]' for number in answer.unmatched)}")
    if answer.unsupported:
        show(
            "\nThe cited passages lack a number, date or name in:\n"
            + "\n".join(f"- {one}" for one in answer.unsupported)
        )
    if answer.quoted and answer.citations:
        show(f"\n{_QUOTED}")
    if answer.stop_reason in _UNFINISHED:
        note(_UNFINISHED[answer.stop_reason])


def show_passages(answer: Answer) -> None:
    for one in answer.passages:
        use = "" if one in answer.citations else " (given, not cited)"
        show(f"[{one.number}] {label(one)}{use}\n{textwrap.indent(one.text, '    ')}")
