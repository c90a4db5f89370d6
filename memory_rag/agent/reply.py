"""What a run returns."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from memory_rag.answer.quotations import Warnings
from memory_rag.messages import Message
from memory_rag.records import Answer, Fact


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Tokens over all the model calls of a run: the server's count, or ours where it gives none."""

    input_tokens: int = 0
    output_tokens: int = 0
    calls: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True, kw_only=True)
class TokenReport:
    """Where the tokens of one request go. `history` includes the summary and the current message."""

    system: int
    context: int
    history: int
    tools: int
    reserve: int
    window: int

    @property
    def total(self) -> int:
        """The request, without the reserve for the reply."""
        return self.system + self.context + self.history + self.tools

    @property
    def utilisation(self) -> float:
        return self.total / self.window

    def __str__(self) -> str:
        return (
            f"{self.total:,} of {self.window:,} tokens ({self.utilisation:.0%}): system {self.system:,}, context "
            f"{self.context:,}, history {self.history:,}, tools {self.tools:,}; {self.reserve:,} kept for the reply"
        )


@dataclass(frozen=True, kw_only=True)
class FactChange:
    action: Literal["add", "update", "delete"]
    fact: Fact
    """The new version, or the one deleted."""


@dataclass(frozen=True, kw_only=True)
class Reply(Answer):
    changes: list[FactChange]
    output: Any
    """The validated instance of the agent's `output_type`, if it has one."""
    usage: Usage
    tokens: TokenReport = field(repr=False)
    """The last request for the answer."""
    message: Message = field(repr=False)
    """The answer as the conversation holds it. Another agent's `run` takes it as input."""
    request: list[Message] = field(default_factory=list, repr=False)
    """The messages that the model was last sent, passages and all. They are not stored."""


def answer_of(reply: Reply) -> Answer:
    """Without what only an agent's caller needs."""
    return Answer(**{one.name: getattr(reply, one.name) for one in fields(Answer)})


@dataclass
class Tally:
    """What one run has used and met so far."""

    usage: Usage = field(default_factory=Usage)
    warnings: Warnings = field(default_factory=Warnings)

    def spend(self, input_tokens: int, output_tokens: int) -> None:
        self.usage = Usage(
            input_tokens=self.usage.input_tokens + input_tokens,
            output_tokens=self.usage.output_tokens + output_tokens,
            calls=self.usage.calls + 1,
        )
