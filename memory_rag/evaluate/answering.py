"""Having a model answer the questions. Answers cost money, so a run that was cut short keeps those it got."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from memory_rag.evaluate.config import Config
from memory_rag.evaluate.dataset import Dataset, Question, Span
from memory_rag.evaluate.stores import code_version, digest
from memory_rag.memory import Memory

if TYPE_CHECKING:
    from memory_rag.models.openai_client import Client

_PROMPT = "Answer the question in as few words as you can, not in a sentence."
_MARKS = re.compile(r"\s*\[\d+(?:\s*[,–-]\s*\d+)*\]")


class Answer(NamedTuple):
    text: str
    cited: list[tuple[str, Span]]
    """The source, turn or session of each citation, and its span."""

    @property
    def bare(self) -> str:
        return _MARKS.sub("", self.text)


@dataclass
class Answerer:
    dataset: Dataset
    model: str
    client: "Client | None"
    cache: Path

    def __post_init__(self) -> None:
        server = self.client.base_url if self.client else os.environ.get("OPENAI_BASE_URL")
        run = digest([self.dataset.path, self.model, server, _PROMPT, code_version(("agent", "chat", "models"))])
        self._journal = self.cache / f"answers-{run}.jsonl"
        self._kept: dict[str, Answer] = {}
        for line in self._journal.read_text().splitlines() if self._journal.exists() else ():
            with suppress(ValueError):  # A kill can cut a line short.
                key, text, cited = json.loads(line)
                self._kept[key] = Answer(text, [(unit, Span(*span)) for unit, span in cited])

    def answer(self, memory: Memory, config: Config, question: Question, context: str) -> Answer:
        """An answer is reused only for the same question over the very same retrieved text."""
        key = digest([question.id, question.text, question.now, context])
        if key not in self._kept:
            self._kept[key] = self._ask(memory, config, question)
            with self._journal.open("a") as journal:
                journal.write("\n" + json.dumps([key, *self._kept[key]]))
        return self._kept[key]

    def finish(self) -> None:
        """The next run asks afresh: the model behind a name can change."""
        self._journal.unlink(missing_ok=True)

    def _ask(self, memory: Memory, config: Config, question: Question) -> Answer:
        from memory_rag.agent.agent import Agent
        from memory_rag.agent.recall import Retrieval

        agent = Agent(
            self.model,
            client=self.client,
            prompt=f"{_PROMPT} Today is {question.now:%A %Y-%m-%d}." if question.now else _PROMPT,
            memory=memory,
            user=question.user,
            retrieval=Retrieval(mode=config.mode, rerank=config.rerank, now=question.now),
        )
        reply = agent.run(question.text)
        return Answer(reply.text, [(self.dataset.unit_of(one), Span.of(one)) for one in reply.citations])
