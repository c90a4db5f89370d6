"""Building the next vector index in a child process. Chroma keeps the GIL for seconds while it takes a batch,
which would hold every other thread of a server."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress

from memory_rag.store.store import Store

_WORTH_A_PROCESS = 2_000  # The fewest vectors for which a child process is worth starting.


def head_start(store: Store) -> None:
    """Build as much of the index as possible in a child process. The caller's `catch_up` does the rest."""
    if (state := store.embedded.state()) and state.added >= _WORTH_A_PROCESS:
        command, env = [sys.executable, "-P", "-m", __name__], os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with (
            suppress(OSError),
            subprocess.Popen(command, 0, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env) as child,
        ):
            assert child.stdin
            child.stdin.write(
                f"{json.dumps(store.place)}\n".encode()
            )  # On stdin, since a password in an argument shows in `ps`.
            child.wait()


def _end_with_the_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    draft = Store(json.loads(input()), None).embedded.draft()
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    draft.catch_up()
    draft.close()
