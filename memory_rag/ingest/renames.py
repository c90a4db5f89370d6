"""What becomes of the answers that cite a file which a sync removes: they follow it if it was only renamed."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from memory_rag.language.sentences import sentences
from memory_rag.messages import citations_in
from memory_rag.records import content_hash
from memory_rag.store.ledger import derived, orphans, parts
from memory_rag.store.ledger.parts import Part
from memory_rag.store.ledger.transactions import Transaction
from memory_rag.store.scopes import group_of


def new_names(tx: Transaction, scope: str, removed: Iterable[str], added: Iterable[str]) -> dict[str, str]:
    """For each removed document that an answer cites, the added one most like it, if that has half of its text."""
    holders, sizes = defaultdict[str, list[str]](list), Counter[str]()
    for name in removed:
        if (number := parts.document_id(tx, scope, name)) and derived.links_from(tx, [number]):
            for sentence in _sentences(tx, scope, name):
                holders[sentence].append(name)
                sizes[name] += len(sentence)
    matches = []
    for new in added if holders else ():
        own, shared = _sentences(tx, scope, new), Counter[str]()
        for sentence in own & holders.keys():
            shared.update(dict.fromkeys(holders[sentence], len(sentence)))
        matches += [(size, -len(own), old, new) for old, size in shared.items() if 2 * size >= sizes[old]]
    return {old: new for *_, old, new in sorted(matches)}


def release_answers(tx: Transaction, document: Part, new_name: str | None) -> None:
    """Before `document` is removed, move the citations of it to its new name, or else file their answers as orphans."""
    _, scope, _, name = document.source
    links = derived.links_from(tx, [document.id])
    for answer in parts.with_ids(tx, list({link.part_id for link in links})):
        citations = citations_in(answer.payload)
        own = [one for one in citations if (one.kind, one.source, one.group) == ("document", name, group_of(scope))]
        if new_name is None:
            for citation in own:
                orphans.add(tx, answer.id, scope, citation, content_hash(document.text))
            continue
        moved = {
            key: [
                data | {"source": new_name} if citation in own else data
                for data, citation in zip(stored, citations_in({key: stored}), strict=True)
            ]
            for key, stored in answer.payload.items()
            if key in parts.CITING
        }
        parts.update(tx, replace(answer, payload=answer.payload | moved))
        if derived.tie(tx, answer, [replace(one, source=new_name) for one in own], scope):
            derived.leave_recall(tx, [answer.id])
    derived.drop_links(tx, links if new_name else [])


def _sentences(tx: Transaction, scope: str, name: str) -> set[str]:
    document = parts.document(tx, scope, name)
    return set(sentences(document.text)) if document else set()
