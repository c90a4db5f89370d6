"""Chroma clients and collections. Chroma is given ids and vectors, never text."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock, Thread
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from numpy.typing import NDArray

from memory_rag.checks import is_loopback
from memory_rag.errors import InputError
from memory_rag.store.indexes.index_folder import Changes
from memory_rag.store.ledger import vectors

Result = TypeVar("Result")

TIMEOUT_SECONDS = 10.0
_PAGE = 100  # The most collections that Chroma Cloud lists at once.
_importing = Lock()

# Each batch ends with a flush, so that opening replays nothing and a reader never writes.
_HNSW = {"space": "cosine", "sync_threshold": 2}


@dataclass(frozen=True)
class Server:
    """`http(s)://HOST:PORT/?tenant=…&database=…`, with the token from the URL's password or CHROMA_API_KEY."""

    url: str
    tenant: str
    database: str
    token: str | None = field(repr=False)

    @classmethod
    def at(cls, address: object) -> "Server":
        problem = InputError(
            "chroma must be a URL such as http://localhost:8000, with ?tenant= and ?database= if needed."
        )
        try:
            parts = urlsplit(address if isinstance(address, str) else "")
            port = parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            raise problem from None
        options = dict(parse_qsl(parts.query))
        if parts.scheme not in ("http", "https") or not parts.hostname or options.keys() - {"tenant", "database"}:
            raise problem
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        return cls(
            f"{parts.scheme}://{host}:{port}{parts.path.rstrip('/')}",
            options.get("tenant", "default_tenant"),
            options.get("database", "default_database"),
            parts.password or os.environ.get("CHROMA_API_KEY"),
        )


def embedded_client(folder: Path) -> Any:
    chromadb = library()
    # An interrupted open or close leaves a stale engine in Chroma's cache, which misses other processes' writes.
    shared = chromadb.api.shared_system_client.SharedSystemClient
    shared._identifier_to_system.pop(str(folder), None)
    shared._identifier_to_refcount.pop(str(folder), None)
    return chromadb.PersistentClient(folder, settings=_settings(chroma_api_impl="chromadb.api.rust.RustBindingsAPI"))


def server_client(server: Server) -> Any:
    chromadb = library()
    parts = urlsplit(server.url)
    headers = {"X-Chroma-Token": server.token, "Authorization": f"Bearer {server.token}"} if server.token else None
    _bypass_proxy(parts.hostname or "")
    return chromadb.HttpClient(
        host=server.url,
        port=parts.port,
        ssl=parts.scheme == "https",
        headers=headers,
        tenant=server.tenant,
        database=server.database,
        settings=_settings(),
    )


def _bypass_proxy(host: str) -> None:
    """Chroma's client takes its proxy from the environment alone, and a server on this machine needs none."""
    before = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if is_loopback(host) and host not in before.split(","):
        os.environ["no_proxy"] = f"{before},{host}".lstrip(",")


def in_time(call: Callable[[], Result]) -> Result:
    """The result of `call`, or a TimeoutError. Chroma's HTTP client would wait for ever."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:  # noqa: BLE001  (raised again in the caller's thread)
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return outcome.result(TIMEOUT_SECONDS)


def collection(client: Any, name: str, *, embedded: bool, create: bool = True) -> Any:
    if not create:
        return client.get_collection(name, embedding_function=None)
    # On a server the same request must also suit distributed Chroma, which has no HNSW settings of this kind.
    configuration = {"hnsw": _HNSW if embedded else {"space": "cosine"}}
    return client.get_or_create_collection(name, embedding_function=None, configuration=configuration)


def collection_names(client: Any) -> list[str]:
    names: list[str] = []
    while page := client.list_collections(limit=_PAGE, offset=len(names)):
        names += [found.name for found in page]
    return names


def drop_collection(client: Any, name: str) -> None:
    with suppress(library().errors.NotFoundError):  # Another replica was quicker.
        client.delete_collection(name)


def apply(target: Any, changes: Changes[vectors.Entry], cap: int) -> None:
    for at in range(0, len(changes.removed), cap):
        target.delete(ids=[str(number) for number in changes.removed[at : at + cap]])
    for at in range(0, len(changes.added), cap):
        batch = changes.added[at : at + cap]
        matrix = vectors.to_matrix([entry.data for entry in batch])
        target.upsert(ids=[str(entry.passage_id) for entry in batch], embeddings=matrix)


def nearest(target: Any, vector: NDArray[np.float32], count: int) -> list[int]:
    return [int(name) for name in target.query(query_embeddings=[vector], n_results=count, include=[])["ids"][0]]


def _settings(**options: Any) -> Any:
    # By default Chroma reads a .env file in the current folder, which could send the vectors elsewhere.
    return library().Settings(_env_file=None, anonymized_telemetry=False, **options)


@functools.cache
def library() -> Any:
    """Chroma, imported so that it does not read the user's .env: it would, and fail on one that is not UTF-8."""
    with _importing:
        from pydantic_settings import DotEnvSettingsSource as Source

        read = Source._read_env_files

        def unless_for_chroma(source: Source) -> Any:
            return {} if source.settings_cls.__module__.startswith("chromadb") else read(source)

        Source._read_env_files = unless_for_chroma  # type: ignore[method-assign,assignment]
        try:
            import chromadb
        finally:
            Source._read_env_files = read  # type: ignore[method-assign]
    return chromadb
