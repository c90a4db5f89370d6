"""Building the next vector index in a child process. Chroma keeps Python's lock for seconds while it takes a batch,
which would hold every other thread of a server."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress

from memory_rag.store.store import Store

_WORTH_A_PROCESS = 2_000  # Vectors.


def head_start(store: Store) -> None:
    """Whatever the child leaves undone, the caller's own catching up does."""
    if (state := store.embedded.state()) and state.added >= _WORTH_A_PROCESS:
        command, env = [sys.executable, "-P", "-m", __name__], os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with (
            suppress(OSError),
            subprocess.Popen(command, 0, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env) as child,
        ):
            assert child.stdin
            child.stdin.write(f"{json.dumps(store.place)}\n".encode())  # As an argument, a password would be on show.
            child.wait()


def _end_with_the_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    draft = Store(json.loads(input()), None).embedded.draft()
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    draft.catch_up()
    draft.close()
