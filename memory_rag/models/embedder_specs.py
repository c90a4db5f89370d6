"""From an embedder's name to the embedder, and to the spec by which a store reopens it."""

import copy
from os import PathLike
from typing import Any
from urllib.parse import urlsplit

from memory_rag.checks import checked_name
from memory_rag.models import minilm
from memory_rag.models.embedder import CheckedEmbedder, Embedder, card_prefixes
from memory_rag.models.openai_embedder import PREFIX, OpenAIEmbedder
from memory_rag.models.transformers import SentenceTransformerEmbedder

Choice = str | PathLike[str] | Embedder | None
Spec = dict[str, Any]

# The settings that change the vectors, as opposed to where or how they are computed.
_IDENTITY = ("query_prefix", "passage_prefix")


def chosen(choice: Choice) -> CheckedEmbedder | None:
    """The embedder that `embedder=` names. No model is loaded yet."""
    if choice is None:
        return None
    if not isinstance(choice, str | PathLike):
        return CheckedEmbedder(choice)
    name = checked_name(str(choice), "The embedder's name")
    if name in (minilm.NAME, minilm.NAME.split("/")[1]):
        return CheckedEmbedder(minilm.MiniLM())
    if name.startswith(PREFIX):
        return CheckedEmbedder(OpenAIEmbedder(name.removeprefix(PREFIX)))
    return CheckedEmbedder(SentenceTransformerEmbedder(name))


def spec_of(embedder: CheckedEmbedder) -> Spec:
    match inner := embedder.inner:
        case minilm.MiniLM():
            spec: Spec = {"kind": "onnx"}
        case SentenceTransformerEmbedder():
            spec = {"kind": "sentence-transformers"} | {key: getattr(inner, key) for key in _IDENTITY}
        case OpenAIEmbedder():
            spec = {"kind": "openai", "base_url": _without_secrets(inner.base_url)} | {
                key: getattr(inner, key) for key in _IDENTITY
            }
        case _:
            return {"kind": "own"}
    spec["min_similarity"] = getattr(inner, "min_similarity", None)
    return {key: value for key, value in spec.items() if value is not None}


def rebuilt(name: str, spec: Spec) -> CheckedEmbedder | None:
    """The recorded embedder, or None for the user's own object, which only they can supply."""
    options = {key: value for key, value in spec.items() if key != "kind" and key not in _IDENTITY}
    match spec["kind"]:
        case "onnx":
            return CheckedEmbedder(minilm.MiniLM())
        case "sentence-transformers":
            return _with_prefixes(SentenceTransformerEmbedder(name, **options), spec)
        case "openai":
            return _with_prefixes(OpenAIEmbedder(name.removeprefix(PREFIX), **options), spec)
    return None


def as_recorded(embedder: CheckedEmbedder, name: str, spec: Spec) -> CheckedEmbedder:
    """The embedder without its card's prefixes, for a store that was built with it before those were applied."""
    defaults = tuple(getattr(embedder.inner, key, None) for key in _IDENTITY) == card_prefixes(name)
    built_without = embedder.name == name and spec.keys().isdisjoint(_IDENTITY) and spec["kind"] != "own"
    return _with_prefixes(copy.copy(embedder.inner), spec) if defaults and built_without else embedder


def _with_prefixes(embedder: Embedder, spec: Spec) -> CheckedEmbedder:
    vars(embedder).update({key: spec.get(key) for key in _IDENTITY})
    return CheckedEmbedder(embedder)


def described(name: str, spec: Spec) -> str:
    """A name for messages. Two embedders give the same vectors when this is the same."""
    settings = ", ".join(f"{key}={spec[key]!r}" for key in _IDENTITY if key in spec)
    return f"{name} ({settings})" if settings else name


def _without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()
