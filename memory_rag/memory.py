"""The long-term memory: the public face of the store, ingest, retrieval, people and maintenance."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Self

from memory_rag import checks
from memory_rag.answer import quotations
from memory_rag.backend import Backend
from memory_rag.chat.conversation import Conversation, conversation_over
from memory_rag.chat.transcript import MessageLog
from memory_rag.checks import When, as_texts, checked_count, checked_metadata, checked_name, checked_path, checked_time
from memory_rag.errors import InputError
from memory_rag.maintenance import compaction, doctor, exporting, pruning, reembedding
from memory_rag.models import embedder_specs
from memory_rag.people import facts, forgetting
from memory_rag.people.context import context_for
from memory_rag.people.discretion import judge
from memory_rag.people.facts import KEEP, Keep
from memory_rag.people.selection import Selection
from memory_rag.people.sessions import DurableTranscript
from memory_rag.records import (
    Answer,
    Citation,
    Context,
    Counts,
    Diagnosis,
    Explanation,
    Fact,
    Forgotten,
    Hits,
    IngestReport,
    Kind,
    Mode,
    Origin,
    Page,
    Status,
)
from memory_rag.retrieval import browsing
from memory_rag.retrieval.packing import Packer
from memory_rag.retrieval.query import OPTIONS, Query
from memory_rag.retrieval.ranking import Ranking
from memory_rag.retrieval.search import retrieve
from memory_rag.retrieval.why import explain
from memory_rag.store import scopes
from memory_rag.store.embedding import Unset
from memory_rag.store.ledger import derived, parts, passages, vectors
from memory_rag.text.matching import LinePattern

Where = Mapping[str, Any]


class Memory:
    """Documents, conversations and facts, searched together. Safe to share between threads and processes.

    >>> with Memory() as memory:
    ...     memory.add("Returns close on 3 May.", source="notice-7")
    ...     memory.search("when do returns close?")[0].source
    'notice-7'

    `path` is a folder, made if missing, or a postgresql:// URL; without it the store lasts until `close`.
    `embedder` is a model's name, an `Embedder`, or None for keywords only. `passage_size` is the most characters
    in a passage. The store records both and reopens with them. `chroma` is the URL of a Chroma server.
    """

    def __init__(
        self,
        path: str | PathLike[str] | None = None,
        *,
        embedder: embedder_specs.Choice | Unset = Unset.RECORDED,
        chroma: str | None = None,
        passage_size: int | None = None,
    ) -> None:
        model = embedder if isinstance(embedder, Unset) else embedder_specs.chosen(embedder)
        if passage_size is not None:
            checked_count(passage_size, "passage_size", checks.MIN_PASSAGE_SIZE)
        self._backend = Backend(path, model, chroma, passage_size)
        self._store, self._ledger, self._writer = self._backend.store, self._backend.store.ledger, self._backend.writer

    def close(self) -> None:
        """Let go of files and connections. Every write is on disk already. It waits for a pending erasure."""
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    # Documents. Their modules are slow to import, and a search does not need them.

    def ingest(
        self,
        path: str | PathLike[str],
        *,
        name: str | None = None,
        user: str | None = None,
        group: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        include: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        encoding: str | None = None,
        ocr: bool | None = None,
        dry_run: bool = False,
        progress: bool = False,
    ) -> IngestReport:
        """Bring the store in line with a folder or file: new, edited, renamed and deleted files.

        `include` and `exclude` are patterns as in .gitignore. They, `metadata`, `encoding` and `ocr`, which reads
        scans and pictures, are remembered until they are given again.
        """
        from memory_rag.ingest import sync

        request = sync.Request(
            target=checked_path(path).resolve(),
            name=name,
            metadata=None if metadata is None else checked_metadata(metadata),
            include=None if include is None else as_texts(include, "include"),
            exclude=None if exclude is None else as_texts(exclude, "exclude"),
            encoding=encoding,
            ocr=None if ocr is None else bool(ocr),
            dry_run=dry_run,
            progress=progress,
        )
        scope = scopes.for_documents(user, group)
        return sync.sync(
            self._writer, self._backend.reader, scope, request, lambda: self._backend.eraser.erase_removed(scope)
        )

    def add(
        self,
        content: str | bytes,
        *,
        source: str,
        user: str | None = None,
        group: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        time: When | None = None,
    ) -> None:
        """Store a document, in place of any other of that name. Bytes are read as a file called `source`."""
        from memory_rag.ingest import documents

        documents.add(
            self._writer, self._backend.reader, scopes.for_documents(user, group), content, source, metadata, time
        )

    def sources(self, *, user: str | None = None, groups: Iterable[str] | None = None) -> list[str]:
        """The names of the documents that the caller can read."""
        from memory_rag.ingest import documents

        return sorted({name for name, _ in documents.listed(self._store, user, groups)})

    def read(self, source: str, *, user: str | None = None, groups: Iterable[str] | None = None) -> str:
        """A document's whole text. The user's own goes before a shared one of the same name."""
        from memory_rag.ingest import documents

        return documents.read(self._store, source, user, groups)

    # Finding

    def search(
        self,
        query: str,
        *,
        k: int = 5,
        user: str | None = None,
        groups: Iterable[str] | None = None,
        kinds: Iterable[Kind] | None = None,
        sources: Iterable[str] | None = None,
        where: Where | None = None,
        since: When | None = None,
        until: When | None = None,
        mode: Mode = "hybrid",
        rerank: bool = False,
        now: When | None = None,
    ) -> Hits:
        """The `k` best passages. `now` is the time against which "last week" in the query is understood."""
        request = Query.checked(query, user, groups, **_options(locals()))
        with retrieve(self._store, self._backend.embedding, request, checked_count(k, "k")) as ranking:
            return ranking.top(k)

    def grep(
        self,
        pattern: str,
        *,
        regex: bool = False,
        limit: int = 100,
        offset: int = 0,
        user: str | None = None,
        groups: Iterable[str] | None = None,
        kinds: Iterable[Kind] | None = None,
        sources: Iterable[str] | None = None,
        where: Where | None = None,
        since: When | None = None,
        until: When | None = None,
        now: When | None = None,
    ) -> Page:
        """A hit for each line that holds `pattern` in any letter case, in reading order. `total` counts them all."""
        request = Query.checked(
            "", user, groups, kinds=kinds, sources=sources, where=where, since=since, until=until, now=now
        )
        page = checked_count(offset, "offset", 0), checked_count(limit, "limit")
        return browsing.grep(self._store, request, LinePattern(pattern, regex=regex), *page)[0]

    def ask(
        self,
        question: str,
        *,
        user: str | None = None,
        groups: Iterable[str] | None = None,
        kinds: Iterable[Kind] | None = None,
        sources: Iterable[str] | None = None,
        where: Where | None = None,
        since: When | None = None,
        until: When | None = None,
        mode: Mode = "hybrid",
        rerank: bool = False,
        now: When | None = None,
    ) -> Answer:
        """Quote what answers a question, with no chat model. `stop_reason` is "done", "unsure" or "nothing_found"."""
        return quotations.ask(self._backend, Query.checked(question, user, groups, **_options(locals())))

    def context(
        self,
        query: str,
        *,
        max_tokens: int = 2000,
        memory_chunk_size: int = 2000,
        profile_tokens: int = 0,
        exclude: Iterable[str] = (),
        user: str | None = None,
        groups: Iterable[str] | None = None,
        kinds: Iterable[Kind] | None = None,
        sources: Iterable[str] | None = None,
        where: Where | None = None,
        since: When | None = None,
        until: When | None = None,
        mode: Mode = "hybrid",
        rerank: bool = False,
        now: When | None = None,
    ) -> Context:
        """The relevant passages, numbered and labelled, in at most `max_tokens`. It may be empty.

        Neighbours are merged up to `memory_chunk_size` characters. `exclude` takes the ids of messages to leave out.
        Up to `profile_tokens` of the budget go to the user's profile, chosen with the query in view.
        """
        request = Query.checked(query, user, groups, exclude=exclude, **_options(locals()))
        budget, size = checked_count(max_tokens, "max_tokens", 0), checked_count(memory_chunk_size, "memory_chunk_size")
        room = checked_count(profile_tokens, "profile_tokens", 0)
        found = context_for(self._backend.scorer, request, max_tokens=budget, block_size=size, profile_tokens=room)
        return Context(text=found.text, hits=found.hits, degraded=found.degraded)

    def why(
        self,
        query: str,
        expected: str,
        *,
        k: int = 5,
        max_tokens: int = 2000,
        memory_chunk_size: int = 2000,
        user: str | None = None,
        groups: Iterable[str] | None = None,
        kinds: Iterable[Kind] | None = None,
        sources: Iterable[str] | None = None,
        where: Where | None = None,
        since: When | None = None,
        until: When | None = None,
        mode: Mode = "hybrid",
        rerank: bool = False,
        now: When | None = None,
    ) -> Explanation:
        """Name the stage that keeps `expected`, a phrase or a source's name, from the first `k` hits or the context."""
        request = Query.checked(query, user, groups, **_options(locals()))
        budget, size = checked_count(max_tokens, "max_tokens", 0), checked_count(memory_chunk_size, "memory_chunk_size")
        phrase = checks.checked_text(expected, "expected", checks.MAX_QUERY_CHARS)
        judged = judge(self._backend.scorer, request)

        def packer(ranking: Ranking) -> Packer:
            return Packer(ranking, judged(ranking).notes(), budget, size)

        return explain(self._store, self._backend.embedding, request, phrase, checked_count(k, "k"), packer)

    def check(
        self, citation: Citation, *, user: str | None = None, groups: Iterable[str] | None = None
    ) -> derived.Standing:
        """Whether the cited text is "intact" (though perhaps moved), has "changed", or its source is "gone"."""
        if not isinstance(citation, Citation):
            raise InputError(f"check takes a Citation, not {type(citation).__name__}. For a hit: Citation.of(hit)")
        for name in filter(None, (citation.source, citation.id)):
            checked_name(name, "A citation's source or id")
        with self._ledger.read() as tx:
            return derived.cited(tx, scopes.readable(user, groups), citation)[0]

    # People

    def profile(
        self, *, user: str | None = None, groups: Iterable[str] | None = None, max_tokens: int = 20_000
    ) -> Context:
        """All that is known of a user, for them to read: facts, instructions, and statements, private ones too."""
        room, query = checked_count(max_tokens, "max_tokens", 0), Query.checked("", user, groups)
        found = context_for(
            self._backend.scorer, query, max_tokens=room, block_size=1, profile_tokens=room, for_owner=True
        )
        return Context(text=found.text, hits=found.hits, degraded=found.degraded)

    def users(self) -> list[str]:
        """The users who have anything stored."""
        with self._ledger.read() as tx:
            return parts.owners(tx, scopes.USER)

    def groups(self) -> list[str]:
        """The groups that have anything stored."""
        with self._ledger.read() as tx:
            return parts.owners(tx, scopes.GROUP)

    def conversation(
        self,
        session: str,
        *,
        user: str | None = None,
        max_messages: int | None = None,
        remember_exchange: bool | None = None,
    ) -> Conversation:
        """A conversation that is written through to the store, and searchable unless `remember_exchange` is off.

        A conversation that is resumed without `remember_exchange` goes on as it left off.
        """
        self._ledger.check_open()
        transcript = DurableTranscript(
            self._writer, checked_name(session, "session"), scopes.personal(user), self._backend.scorer
        )
        recall = transcript.was_recalled() if remember_exchange is None else remember_exchange
        return conversation_over(MessageLog(transcript, max_messages, recall=recall, session=session, user=user))

    def conversations(self, *, user: str | None = None) -> list[str]:
        """The names of the caller's sessions, the most recent first."""
        with self._ledger.read() as tx:
            return parts.sessions(tx, scopes.personal(user))

    def remember(
        self,
        text: str,
        *,
        user: str | None = None,
        group: str | None = None,
        key: str | None = None,
        topics: Iterable[str] | None = None,
        time: When | None = None,
        origin: Origin | None = None,
        pinned: bool | None = None,
        expires: When | Keep | None = KEEP,
    ) -> Fact:
        """Store a fact, once. It supersedes the one with the same `key`, if its `time` is the later."""
        statement = facts.Statement.checked(text, topics, time, origin, pinned, expires)
        scope = scopes.personal(user, group)
        fact = facts.remember(self._writer, scope, statement, None if key is None else checked_name(key, "key"))
        self._backend.scorer.after_write(scope)
        return fact

    def update_fact(
        self,
        id: str,
        text: str,
        *,
        user: str | None = None,
        group: str | None = None,
        topics: Iterable[str] | None = None,
        time: When | None = None,
        origin: Origin | None = None,
        pinned: bool | None = None,
        expires: When | Keep | None = KEEP,
    ) -> Fact:
        """Give a fact a new version, with a new id. The old one stays as history.

        With the same text, only the topics, the pin and the expiry change. `expires=None` takes an expiry away.
        The id of a version that has been replaced meanwhile raises an `OutOfDateError`.
        """
        statement = facts.Statement.checked(text, topics, time, origin, pinned, expires)
        return facts.update(
            self._writer, scopes.personal(user, group), checked_name(id, "id"), statement, dated=time is not None
        )

    def facts(
        self,
        *,
        user: str | None = None,
        group: str | None = None,
        history: bool = False,
        as_of: When | None = None,
        topic: str | None = None,
    ) -> list[Fact]:
        """The facts that are current, or were at `as_of`, oldest first. `history` adds past and future ones."""
        moment = None if as_of is None else checked_time(as_of, "as_of")
        with self._ledger.read() as tx:
            return facts.listed(
                parts.facts(tx, scopes.personal(user, group)), history=history, as_of=moment, topic=topic
            )

    def forget(
        self,
        *,
        user: str | None = None,
        group: str | None = None,
        source: str | None = None,
        session: str | None = None,
        fact: str | None = None,
        message: str | None = None,
        containing: str | None = None,
        statement: str | None = None,
        dry_run: bool = False,
        compact: bool | None = None,
    ) -> Forgotten:
        """Erase what matches every selector, and all that was derived from it. `fact` is an id or a key.

        `containing` is a phrase in anything but a document. `statement` is a line of the profile: it is cut out of
        every message, and the rest of each stays. `dry_run` gives the counts and changes nothing.
        `compact=False` leaves the bytes on the disk until `compact()`, and `compact=True` calls that too.
        """
        selection = Selection(
            user=user,
            group=group,
            source=source,
            session=session,
            fact=fact,
            message=message,
            containing=containing,
            statement=statement,
        )
        if dry_run:
            return forgetting.preview(self._writer, selection)[0]
        forgotten = self._backend.eraser.forget(selection, erase=compact is None)
        if compact:
            self.compact()
        return forgotten

    def prune(self, *, until: When, user: str | None = None, dry_run: bool = False) -> Forgotten:
        """Erase the messages from before `until`, with what was derived from them: every user's, or one `user`'s.

        Documents stay, and so do the facts that were not drawn from those messages.
        """
        return pruning.prune(self._writer, self._backend.eraser, checked_time(until, "until"), user, dry_run=dry_run)

    # Upkeep

    def compact(self) -> None:
        """Erase every byte, index term and vector of what was forgotten, replaced or removed."""
        compaction.compact(self._store)

    def status(self) -> Status:
        with self._ledger.read() as tx:
            recorded = vectors.active(tx)
            return Status(
                embedder=recorded.name if recorded else None,
                passages=passages.count(tx),
                waiting=vectors.pending_count(tx),
                **parts.totals(tx),
            )

    def doctor(self, *, repair: bool = False) -> Diagnosis:
        """Check the ledger, and the indexes by real queries. `repair` first rebuilds them, with no embedding."""
        return doctor.examine(self._store, repair=repair)

    def reembed(self, embedder: embedder_specs.Choice, *, progress: bool = False) -> int:
        """Convert the store to another embedder, and return how many passages were embedded. It can be resumed."""
        embedded = reembedding.reembed(self._writer, embedder_specs.chosen(embedder), progress)
        self._backend.scorer.score_all(progress)
        return embedded

    def export(self, path: str | PathLike[str], *, user: str | None = None, group: str | None = None) -> Counts:
        """Write everything, or one user's or group's data, to a JSON lines file."""
        return exporting.export(
            self._writer, checked_path(path), None if user is None and group is None else scopes.personal(user, group)
        )

    def import_(
        self, path: str | PathLike[str], *, user: str | None = None, restore: bool = False, progress: bool = False
    ) -> Counts:
        """Add what an export holds and the store lacks: one of ours, or for `user` another product's.

        What has been forgotten here stays out, unless it is to `restore` that too.
        """
        from memory_rag.maintenance.importing import import_file  # It loads pydantic, which a search does not need.

        counts = import_file(self._writer, checked_path(path), user, restore=restore, progress=progress)
        self._backend.scorer.score_all(progress)
        return counts


def _options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The search options among a method's arguments."""
    return {name: arguments[name] for name in OPTIONS}


def backend_of(memory: Memory) -> Backend:
    return memory._backend
