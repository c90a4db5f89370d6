"""What a group of faults did, and what went wrong."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from memory_rag import MemoryRagError

Harm = Literal["lost", "returned", "torn", "other"]


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    problems: list[tuple[Harm, str]] = field(default_factory=list)

    def add(self, other: "Tally", during: str = "") -> None:
        self.counts += other.counts
        self.problems += [(harm, f"{during}: {what}" if during else what) for harm, what in other.problems]

    def expect(self, holds: object, otherwise: str, harm: Harm = "other") -> None:
        if not holds:
            self.problems.append((harm, otherwise))

    def expect_refusal(self, call: Callable[[], object], *words: str) -> None:
        """The call must raise one of our errors, with these words in it."""
        try:
            call()
        except MemoryRagError as error:
            self.expect(all(word in str(error) for word in words), f"the error lacks {words}: {error}")
        else:
            self.problems.append(("other", f"no error with {words} was raised"))
