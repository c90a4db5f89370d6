"""The context for a request: the passages that a search finds, and then the profile."""

from dataclasses import dataclass

from memory_rag.people.discretion import judge
from memory_rag.people.profile import Profile
from memory_rag.people.statements import Scorer
from memory_rag.records import Context
from memory_rag.retrieval.packing import Packer
from memory_rag.retrieval.query import Query
from memory_rag.retrieval.search import retrieve
from memory_rag.text.render import listed
from memory_rag.text.tokens import TokenCounter, count_tokens


@dataclass(frozen=True, kw_only=True)
class Profiled(Context):
    found: int
    """How many of the hits the search found. The others are the profile."""


def context_for(
    scorer: Scorer,
    query: Query,
    *,
    max_tokens: int,
    block_size: int,
    profile_tokens: int = 0,
    spare_tokens: int = 0,
    count: TokenCounter = count_tokens,
    for_owner: bool = False,
) -> Profiled:
    """Both in `max_tokens`. The profile is given its room first, and may take `spare_tokens` that the hits leave.

    Only the owner is shown every private matter.
    """
    room = min(profile_tokens, max_tokens) if {"message", "fact"} & {*query.kinds} else 0
    judged = judge(scorer, query, for_owner=for_owner)
    with retrieve(scorer.store, scorer.embedding, query, max_tokens // 60) as ranking:
        discretion = judged(ranking)
        profile, catalog = Profile(discretion, count) if room else None, discretion.catalog
        for_hits = max_tokens - (profile.needs(room) if profile else 0)
        packer = Packer(ranking, discretion.notes(), for_hits, block_size, count)
        found, about = packer.pack(), []
        while profile:
            left = min(room + spare_tokens * profile.is_full, max_tokens - (count(found.text) + 1 if found else 0))
            choice = profile.choose(left, found.hits, packer.rows(catalog) if catalog else [])
            if not (catalog and choice.uncorrected):
                about = choice.hits()
                break
            found = packer.without(catalog, choice.uncorrected)
    while (text := listed(enumerate([*found.hits, *about], 1))) and about and count(text) > max_tokens:
        about.pop()
    return Profiled(text=text, hits=[*found.hits, *about], degraded=found.degraded, found=len(found.hits))
