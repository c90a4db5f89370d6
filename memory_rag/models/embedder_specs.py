"""From an embedder's name to the embedder, and to the spec by which a store reopens it."""

import copy
import shlex
from os import PathLike
from typing import Any
from urllib.parse import urlsplit

from memory_rag.checks import checked_name
from memory_rag.errors import EmbedderError
from memory_rag.models import minilm
from memory_rag.models.embedder import CheckedEmbedder, Embedder, card_prefixes
from memory_rag.models.openai_embedder import PREFIX, URL_VARIABLE, OpenAIEmbedder, named_servers
from memory_rag.models.transformers import SentenceTransformerEmbedder, brings_code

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
    """The recorded embedder, or None for the user's own object, which only they can supply.

    A store may be anyone's, so what it records neither chooses a server nor runs code.
    """
    similarity = spec.get("min_similarity")
    match spec["kind"]:
        case "onnx":
            return CheckedEmbedder(minilm.MiniLM())
        case "sentence-transformers":
            local = SentenceTransformerEmbedder(name, min_similarity=similarity)
            if brings_code(local.name):
                raise EmbedderError(
                    f"This store was built with the model in {local.name}, which would run code of its own. If you "
                    f"trust it, name it: embedder={local.name!r}, or --embedder {shlex.quote(local.name)}"
                )
            return _with_prefixes(local, spec)
        case "openai":
            model = name.removeprefix(PREFIX)
            url = _as_named(model, spec["base_url"]) if "base_url" in spec else None
            return _with_prefixes(OpenAIEmbedder(model, base_url=url, min_similarity=similarity), spec)
    return None


def _as_named(model: str, recorded: str) -> str:
    """The user's own URL for the recorded server. Raises if they have not named it."""
    for url in named_servers():
        if _without_secrets(url).rstrip("/") == str(recorded).rstrip("/"):
            return url
    raise EmbedderError(
        f"This store was built with {model} at {recorded}, which you have not named here, so nothing is sent there. "
        f"If you trust that server with your text and OPENAI_API_KEY, run `export {URL_VARIABLE}="
        f"{shlex.quote(str(recorded))}`, or pass embedder=OpenAIEmbedder({model!r}, base_url={recorded!r})."
    )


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
