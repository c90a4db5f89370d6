"""The tools that an agent can give its model by name. Each is bound to the run's user and conversation."""

import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Annotated, Any, Literal

import pydantic

from memory_rag.agent.browser import Browser
from memory_rag.agent.facts import FactEditor, Proposal
from memory_rag.agent.tools import Tool
from memory_rag.answer.recall import Recall
from memory_rag.answer.section import NOTHING_RELEVANT, Numbering, section
from memory_rag.chat.conversation import Conversation
from memory_rag.chat.wire import as_line
from memory_rag.errors import InputError
from memory_rag.messages import Message
from memory_rag.records import Hit, Page
from memory_rag.retrieval import browsing
from memory_rag.text.matching import LinePattern
from memory_rag.text.render import fact_hit, numbered
from memory_rag.text.tokens import TokenCounter

BuiltIn = Literal["search_memory", "browse_memory", "read_history", "read_tool_calls", "edit_facts"]

FUNCTIONS: dict[BuiltIn, tuple[str, ...]] = {
    "search_memory": ("search_memory",),
    "browse_memory": ("list_sources", "grep_memory", "read_source"),
    "read_history": ("read_history",),
    "read_tool_calls": ("read_tool_calls",),
    "edit_facts": ("list_facts", "add_fact", "update_fact", "delete_fact", "forget"),
}
_READERS = ("search_memory", *FUNCTIONS["browse_memory"], "read_history", "read_tool_calls", "list_facts")
_NOT_KEPT = "[This result is not kept. Call the tool again to see it.]"
_LISTED_FACTS = 30
_HEADLINE_TOKENS = 70
_SOURCES = {"document": "document(s)", "message": "conversation(s)", "fact": "fact(s)"}

Evidence = Annotated[str, pydantic.Field(description="The user's own words that call for this, copied exactly.")]
Limit = Annotated[int, pydantic.Field(ge=1, le=200)]
Offset = Annotated[int, pydantic.Field(ge=0, description="How many to skip.")]
Sources = Annotated[list[str] | None, pydantic.Field(description='Only these names, folders or patterns: "*.pdf".')]
Since = Annotated[str | None, pydantic.Field(description="Only from this ISO date on.")]
Until = Annotated[str | None, pydantic.Field(description="Only before this ISO date.")]


def tools_named(name: BuiltIn) -> list[Tool]:
    return [Tool(partial(getattr(BuiltInTools, function), None), built_in=True) for function in FUNCTIONS[name]]


def for_history(result: Message) -> Message:
    """The form of a built-in tool's result that is stored. A copy of retrieved text would survive a `forget`."""
    return replace(result, content=_NOT_KEPT) if result.name in _READERS else result


@dataclass(frozen=True, kw_only=True)
class BuiltInTools:
    """The built-in tools of one run. Their docstrings are written for the model."""

    conversation: Conversation
    numbering: Numbering
    find: Callable[[str, Recall | None], list[Hit]]
    browser: Browser | None
    room: int
    """The tokens for the passages of one result."""
    count: TokenCounter
    editor: FactEditor | None
    said: Sequence[Message]
    """The user's messages that can serve as evidence."""
    _numbering_lock: threading.Lock = field(default_factory=threading.Lock)

    def search_memory(self, query: str, sources: Sources = None, since: Since = None, until: Until = None) -> str:
        """Search the stored documents, earlier conversations and facts about the user."""
        narrowed = self._browser().narrowed(sources, since, until).recall() if sources or since or until else None
        return section(self._shown(self.find(query, narrowed))) or NOTHING_RELEVANT

    def list_sources(
        self, sources: Sources = None, since: Since = None, until: Until = None, offset: Offset = 0, limit: Limit = 100
    ) -> str:
        """Count the stored documents and conversations, and list them with their first words."""
        browser = self._browser().narrowed(sources, since, until)
        page = browsing.sources(browser.store, browser.query(), offset, limit)
        return self._paged(page, f"Sources: {page.total}.")

    def grep_memory(
        self,
        pattern: str,
        regex: bool = False,
        sources: Sources = None,
        since: Since = None,
        until: Until = None,
        offset: Offset = 0,
        limit: Limit = 100,
    ) -> str:
        """Count and list every line of the documents, conversations and facts that holds a text, in any letter case."""
        browser = self._browser().narrowed(sources, since, until)
        page, tally = browsing.grep(browser.store, browser.query(), LinePattern(pattern, regex=regex), offset, limit)
        kinds = (f" {lines.total()} in {len(lines)} {_SOURCES[kind]}." for kind, lines in tally.items())
        return self._paged(page, f"Matching lines: {page.total}.{''.join(kinds)}")

    def read_source(
        self,
        source: Annotated[str, pydantic.Field(description="The name of a document or conversation.")],
        around: Annotated[int | None, pydantic.Field(description="The number of one of its passages.")] = None,
        offset: Offset = 0,
        limit: Limit = 20,
    ) -> str:
        """Read a document or conversation in order: from its start, from an offset, or around a passage you saw."""
        with self._numbering_lock:
            cited = {one.number: one for one in self.numbering.shown if one.source == source}
        if around and not offset and around not in cited:
            raise InputError(f"[{around}] is not a passage of {source!r:.200} that you were shown.")
        browser, place = self._browser(), cited[around] if around and not offset else offset
        page = browsing.read(browser.store, browser.query(), source, place, limit)
        return self._paged(page, f"Passages in this source: {page.total}.")

    def read_history(self, keywords: str = "", limit: Limit = 20) -> str:
        """Read the newest messages of this conversation, or those with all the keywords, however old."""
        chat = self.conversation
        found = chat.search(keywords, limit=limit) if keywords.strip() else chat.page(limit=limit, newest=True)
        return "\n".join(map(as_line, found)) or "No messages."

    def read_tool_calls(self, limit: Limit = 5) -> list[dict[str, Any]]:
        """Read the newest tool calls of earlier turns, with their results."""
        calls = self.conversation.tool_calls(limit=limit)
        return [{"name": call.name, "arguments": call.arguments, "result": got and got.text} for call, got in calls]

    def list_facts(self, about: str = "") -> str:
        """List the stored facts about the user, with their ids."""
        facts = self._editor().related(about, _LISTED_FACTS)
        self._shown([fact_hit(fact.id, fact.key or fact.id, fact.text, fact.time) for fact in facts])
        return json.dumps([{"id": fact.id, "key": fact.key, "text": fact.text} for fact in facts], ensure_ascii=False)

    def add_fact(self, text: str, evidence: Evidence, key: str | None = None, topics: list[str] | None = None) -> str:
        """Remember a lasting fact that the user stated. A key such as "home" replaces the older fact with that key."""
        return self._propose(Proposal(action="add", text=text, evidence=evidence, key=key, topics=topics))

    def update_fact(self, id: str, text: str, evidence: Evidence) -> str:
        """Replace a fact from list_facts that the user says has changed."""
        return self._propose(Proposal(action="update", id=id, text=text, evidence=evidence))

    def delete_fact(self, id: str, evidence: Evidence) -> str:
        """Erase a fact from list_facts that the user asks to forget."""
        return self._propose(Proposal(action="delete", id=id, evidence=evidence))

    def forget(self, containing: str, evidence: Evidence) -> str:
        """Erase every message and fact of this user that holds a word or phrase, when they ask to forget a subject."""
        try:
            counts = self._editor().propose_forgetting(containing, evidence, self.said)
        except InputError as error:
            return f"Error: nothing was changed, because {error}"
        return f"Accepted. {counts.messages} earlier messages and {counts.facts} facts go when this turn ends."

    def _propose(self, proposal: Proposal) -> str:
        try:
            self._editor().propose(proposal, self.said)
        except InputError as error:
            return f"Error: nothing was changed, because {error}"
        return "Accepted. It takes effect when this turn ends."

    def _paged(self, page: Page, totals: str) -> str:
        """The totals, and as much of the page as a tool's result may hold, so that none of it is cut off unseen."""
        hits = list(map(browsing.as_said, page))
        costs = accumulate(self.count(numbered(100, hit)) + 1 for hit in hits)
        hits = hits[: max(sum(cost <= self.room - _HEADLINE_TOKENS for cost in costs), 1)]
        if not hits:
            return totals + " The offset is past the last." * bool(page.total)
        end = page.offset + len(hits)
        more = f"For more, call again with offset={end}." if end < page.total else "There are no more."
        return f"{totals} Here are {page.offset + 1} to {end}. {more}\n{section(self._shown(hits))}"

    def _browser(self) -> Browser:
        if self.browser is None:
            raise InputError("This memory cannot be narrowed. Search with the query alone.")
        return self.browser

    def _shown(self, hits: list[Hit]) -> dict[int, Hit]:
        with self._numbering_lock:
            passages = self.numbering.proposed(hits)
            self.numbering.show(passages)
        return passages

    def _editor(self) -> FactEditor:
        assert self.editor is not None  # An agent refuses these tools unless it has a Memory.
        return self.editor
