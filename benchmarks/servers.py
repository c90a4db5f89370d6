"""Servers on loopback that a benchmark starts, kills and starts again: PostgreSQL, Chroma and `memory-rag serve`."""

import os
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import httpx2
from huggingface_hub.constants import HF_HOME

_START_SECONDS = 120


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def client(**options: Any) -> httpx2.Client:
    """For plain HTTP on loopback: no proxy, and an empty trust store, since certificates take long to load."""
    return httpx2.Client(trust_env=False, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), **options)


class Service:
    """A process that is ready once `ready_path` answers 200. It keeps its port when it starts again."""

    def __init__(self, command: Sequence[str], ready_path: str, log: Path, env: Mapping[str, str] | None = None):
        port = free_port()
        self.url, self.log = f"http://127.0.0.1:{port}", log
        self._command = [*command, "--host", "127.0.0.1", "--port", str(port)]
        self._ready_url, self._env = self.url + ready_path, env
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log, env=self._env)
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with client() as http, suppress(httpx2.TransportError):
                if http.get(self._ready_url).is_success:
                    return
            time.sleep(0.2)
        self.kill()
        raise SystemExit(f"{self.url} did not start:\n{self.log.read_text()[-2000:]}")

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


def chroma(folder: Path) -> Service:
    program = shutil.which("chroma", path=Path(sys.executable).parent) or "chroma"
    return Service([program, "run", "--path", str(folder / "chroma")], "/api/v2/heartbeat", folder / "chroma.log")


def replica(folder: Path, name: str, options: Sequence[str]) -> Service:
    """`memory-rag serve` with a cache of its own, as on a machine of its own."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("MEMORY_RAG_")}
    env = inherited | {"XDG_CACHE_HOME": str(folder / f"{name}-cache"), "HF_HOME": HF_HOME}
    return Service([sys.executable, "-m", "memory_rag", "serve", *options], "/health", folder / f"{name}.log", env)


@contextmanager
def postgres() -> Iterator[str]:
    """The URL of a new, empty PostgreSQL server."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    if found[0] is None:
        raise SystemExit("This needs PostgreSQL's initdb and pg_ctl. On Debian: apt-get install postgresql")
    programs, port = Path(found[0]).parent, free_port()
    with tempfile.TemporaryDirectory(prefix="memory-rag-postgres-") as home:
        how: dict[str, Any] = {"cwd": home, "check": True, "stdout": subprocess.DEVNULL}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(home, "postgres")
            how["user"] = "postgres"
        subprocess.run([programs / "initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8"], **how)
        control = [str(programs / "pg_ctl"), "-D", "data", "-l", "log"]
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        subprocess.run([*control, "-w", "start", "-o", settings], **how)
        try:
            yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
        finally:
            subprocess.run([*control, "-m", "immediate", "stop"], **how)
