"""What a session has in its context already, so that the hook does not print it again."""

import json
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from memory_rag.language.sentences import sentences
from memory_rag.records import Hit, content_hash
from memory_rag.retrieval.dialogue import CUT

_FOLDER = "shown"
_KEPT_SECONDS = 30 * 24 * 3600
_MESSAGE_START = re.compile(r"\n(?=(?:User|Assistant): )")
_SPEAKER = re.compile(r"^(?:User|Assistant): ", re.MULTILINE)


class Shown:
    """Each event is a new process, so this is a file beside the ledger. It holds short hashes, and no text."""

    def __init__(self, store: Path, user: str | None, session: str) -> None:
        self._file = store / _FOLDER / content_hash(json.dumps([user, session]))
        self.since = 0
        """The position of the last message that the agent has compacted away."""
        self._marks: set[str] = set()
        with suppress(OSError, ValueError):  # Losing it costs only a repeat.
            since, *marks = self._file.read_text("ascii").split()
            self.since, self._marks = int(since), set(marks)

    def restart(self, position: int) -> None:
        self.since, self._marks = position, set()

    def unseen(self, hits: Iterable[Hit]) -> list[Hit]:
        """The hits with a sentence that is new to the session. From now on they count as shown.

        Of a dialogue, the messages that have no such sentence are left out.
        """
        new = []
        for hit in hits:
            said = _MESSAGE_START.split(hit.text) if hit.kind == "message" else [hit.text]
            marks = [self._marks_of(replace(hit, text=text)) for text in said]
            kept = [CUT if own <= self._marks else text for text, own in zip(said, marks, strict=True)]
            if {*kept} != {CUT}:
                new.append(replace(hit, text="\n".join(text for text, _ in groupby(kept))))
            self._marks.update(*marks)
        return new

    def save(self) -> None:
        """Also remove the files of sessions that ended long ago."""
        with suppress(OSError):
            self._file.parent.mkdir(mode=0o700, exist_ok=True)
            self._file.write_text(" ".join([str(self.since), *self._marks]), "ascii")
            for file in self._file.parent.iterdir():
                if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    file.unlink()

    def _marks_of(self, hit: Hit) -> set[str]:
        """By sentence, because a message comes with other neighbours for each question, or alone in the profile."""
        origin = hit.id if hit.kind == "fact" else hit.source
        said = sentences(_SPEAKER.sub("", hit.text).replace(CUT, "\n"))
        return {content_hash(f"{self._file.name} {origin} {sentence}")[:8] for sentence in said}
