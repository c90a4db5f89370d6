"""Search, why something was not found, and what a citation points to."""

from fastapi import APIRouter

from memory_rag.ingest import documents
from memory_rag.memory import backend_of
from memory_rag.records import Answer, Citation, Context, Explanation
from memory_rag.retrieval import cases
from memory_rag.retrieval import why as reasons
from memory_rag.retrieval.query import Query as Search
from memory_rag.serve import shapes
from memory_rag.serve.dependencies import Groups, How, Store, User, Whose
from memory_rag.serve.folders import within

router = APIRouter()


@router.post("/search", tags=["search"], response_model_exclude_unset=True)
def search(body: shapes.SearchRequest, memory: Store, user: User, groups: Groups) -> shapes.Found:
    """The best passages. `degraded` says why, if the search had to do without vectors."""
    options = body.model_dump(exclude={"query", "k", "signals", "folder"})
    options["where"] = within(body.folder, body.where)
    if not body.signals:
        hits = memory.search(body.query, k=body.k, user=user, groups=groups, **options)
        return shapes.Found(hits=hits, degraded=hits.degraded)
    store, embedding = backend_of(memory).store, backend_of(memory).embedding
    hits, signals = reasons.with_signals(store, embedding, Search.checked(body.query, user, groups, **options), body.k)
    return shapes.Found(hits=hits, degraded=hits.degraded, signals=signals)


@router.post("/grep", tags=["search"])
def grep(body: shapes.GrepRequest, memory: Store, user: User, groups: Groups) -> shapes.Matched:
    """A page of the lines that match a pattern in any letter case, and how many there are in all."""
    page = memory.grep(**dict(body), user=user, groups=groups)
    return shapes.Matched(hits=page, total=page.total)


@router.post("/ask", tags=["search"])
def ask(body: shapes.AskRequest, memory: Store, user: User, groups: Groups) -> Answer:
    """Quotations that answer the question, with no chat model. Nothing is stored."""
    return memory.ask(**dict(body), user=user, groups=groups)


@router.post("/context", tags=["search"])
def context(body: shapes.ContextRequest, memory: Store, user: User, groups: Groups) -> Context:
    """The relevant passages, numbered and labelled for a prompt. It may be empty."""
    return memory.context(**dict(body), user=user, groups=groups)


@router.post("/why", tags=["search"])
def why(body: shapes.WhyRequest, memory: Store, user: User, groups: Groups, how: How) -> Explanation:
    """The stage that keeps what was expected from the hits or from the context."""
    asked = body.model_dump(exclude={"folder"})
    asked["where"] = within(body.folder, body.where)
    return memory.why(**asked, user=user, groups=groups, max_tokens=how.memory_tokens)


@router.post("/check", tags=["search"])
def check(citation: Citation, memory: Store, user: User, groups: Groups, owner: Whose = None) -> shapes.Checked:
    """Whether a cited passage still stands, with the text that is at its place now and around it."""
    return shapes.Checked(**documents.around(backend_of(memory).store, citation, user, groups, owner))


@router.post("/cases", tags=["search"])
def save_case(body: shapes.Case, memory: Store, user: User, groups: Groups) -> shapes.Stored:
    """Keep a question with what should be found for it, in a document of the user's that is never searched."""
    cases.save(backend_of(memory).writer, user, groups, body.query, body.expected)
    return shapes.Stored(source=cases.NAME)
