"""Who may do what: bearer tokens, whom each lets a client act for, and the removals that a user may make."""

import hashlib
import hmac
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memory_rag.checks import MAX_USER_CHARS, checked_name, expanded
from memory_rag.errors import InputError, NotFoundError
from memory_rag.memory import Memory
from memory_rag.records import Forgotten

VARIABLE = "MEMORY_RAG_TOKENS"

_LINE = re.compile(r"(?P<token>[!-~]+)\s+(?:admin|user:\s*(?P<user>\S.*?)(?P<groups>(?:\s+groups?:\S+)*))")
_SHORTEST = 16


class ForbiddenError(InputError):
    """The caller is known, and may not do this."""


@dataclass(frozen=True)
class Caller:
    bound_to: str | None
    """The one user that it may act for; None for an admin."""
    groups: tuple[str, ...] = ()
    """The groups that the user belongs to."""

    def reading(self, named: Sequence[str]) -> list[str]:
        """The groups that a request may read. A user who names none reads all of theirs."""
        if self.bound_to is not None and (others := [name for name in named if name not in self.groups]):
            raise ForbiddenError(f"This token is not of the group {others[0]!r:.80}.")
        return list(named or self.groups)

    def acting_for(self, named: str | None) -> str | None:
        """The user that a request acts for, given the one that it names, if any."""
        if self.bound_to is None:
            return None if named is None else checked_name(named, "user", MAX_USER_CHARS)
        if named not in (None, self.bound_to):
            raise ForbiddenError(f"This token acts only for {self.bound_to!r}. Leave user out, or use an admin's.")
        return self.bound_to


ADMIN = Caller(None)


class Tokens:
    """Lines of `TOKEN admin` or `TOKEN user:NAME groups:A,B`. Only digests are kept, and no error quotes a line."""

    def __init__(self, text: str, origin: str) -> None:
        self._callers: dict[bytes, Caller] = {}
        for number, line in enumerate(map(str.strip, text.split("\n")), 1):
            if line and not line.startswith("#"):
                self._add(line, f"Entry {number} of {origin}")
        if not self._callers:
            raise InputError(f'There is no token in {origin}. Write "TOKEN admin" or "TOKEN user:NAME".')

    @classmethod
    def configured(cls, path: Path | None) -> "Tokens | None":
        """Those of the file, else those of the environment, else none."""
        if path is None:
            text = os.environ.get(VARIABLE)
            return cls(text.replace(";", "\n"), VARIABLE) if text else None
        try:
            return cls(expanded(path).read_text("utf-8-sig"), "the token file")
        except (OSError, UnicodeError) as error:  # The path is not shown: it may be a token, given by mistake.
            cause = getattr(error, "strerror", None) or "it is not UTF-8 text"
            raise InputError(f"Cannot read the token file: {cause}. --tokens takes a file's path.") from None

    def caller(self, token: str) -> Caller | None:
        """Whose token this is. Every digest is compared, each in constant time."""
        digest = _digest(token)
        matches = [caller for known, caller in self._callers.items() if hmac.compare_digest(known, digest)]
        return matches[0] if matches else None

    def groups_of(self, user: str) -> list[str]:
        """Those that any of the user's tokens names."""
        return sorted({group for one in self._callers.values() if one.bound_to == user for group in one.groups})

    def _add(self, line: str, where: str) -> None:
        entry = _LINE.fullmatch(line)
        if entry is None:
            raise InputError(f'{where} is neither "TOKEN admin" nor "TOKEN user:NAME".')
        if len(entry["token"]) < _SHORTEST:
            raise InputError(f"{where} has a token of under {_SHORTEST} characters. Make one: openssl rand -hex 24")
        digest = _digest(entry["token"])
        if digest in self._callers:
            raise InputError(f"{where} repeats an earlier token. Give each entry its own.")
        user = entry["user"] and checked_name(entry["user"], f"{where}: the user", MAX_USER_CHARS)
        self._callers[digest] = Caller(user, tuple(re.findall(r"(?:\sgroups?:|,)([^\s,]+)", entry["groups"] or "")))


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def remove_one(
    memory: Memory, *, user: str | None = None, group: str | None = None, dry_run: bool = False, **named: Any
) -> Forgotten:
    """`Memory.forget` for one item of the caller's. It refuses a folder, and raises if nothing matches."""
    if "source" in named:
        memory.read(named["source"], user=user, groups=[group] if group else None)  # Raises unless it is a document.
    if counts := memory.forget(user=user, group=group, dry_run=dry_run, **named):
        return counts
    ((selector, name),) = named.items()
    if selector == "source":
        raise ForbiddenError(f"{name!r} is a shared document, which a user cannot change.")
    what = {"session": "conversation named", "containing": "message or fact that holds", "statement": "line"}
    raise NotFoundError(f"There is no {what.get(selector, f'{selector} with the id')} {name!r}.")
