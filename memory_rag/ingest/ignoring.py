"""Rules as in .gitignore, applied as git applies them: to one file or folder at a time, from the top down."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pathspec import GitIgnoreSpec

from memory_rag.errors import InputError

# pathspec lets a pattern match all that lies below a folder, so that `!*/` would bring back every file. With a mark
# that no name can hold at the end of both the pattern and the path, a pattern can only match the path's last part.
_END = "\0"
_WITHOUT_TRAILING_SPACES = re.compile(r"(?:\\.|[^\\ ]| +(?=[^ ]))*", re.S)
_LAST_DOUBLE_STAR = re.compile(r"(?<=/)\*{2,}$")
_ANY_NAME = "\1" * 20
_OFFICE_LOCK = "~$"
_LITTER = frozenset({"Thumbs.db", "desktop.ini", "__MACOSX", "__pycache__", "node_modules"})


@dataclass(frozen=True)
class Rule:
    origin: str
    """The rule and where it is written, for the report."""
    base: str
    """The folder that it is relative to: empty, or a path below the root with a closing slash."""
    spec: GitIgnoreSpec
    negated: bool
    folders_only: bool
    to_root: str = ""
    """For a rule that is written above the root: the path from its folder down to the root."""

    def matches(self, path: str) -> bool:
        path = self.to_root + path
        if not path.startswith(self.base) or (self.folders_only and not path.endswith("/")):
            return False
        return self.spec.match_file(path[len(self.base) :].removesuffix("/") + _END)


def left_out_by(rules: Sequence[Rule], path: str) -> str | None:
    """The origin of the rule that leaves out `path`, which ends with a slash if it is a folder. The last match wins."""
    last = next((rule for rule in reversed(rules) if rule.matches(path)), None)
    return last.origin if last and not last.negated else None


def never_read(name: str) -> str | None:
    """The rule that leaves out a file or folder of this name, wherever it is."""
    if name.startswith("."):
        return f"{name} is hidden"
    if name.startswith(_OFFICE_LOCK):
        return "It is an Office lock file"
    return f"{name} is always left out" if name in _LITTER else None


def gitignore(folder: Path, base: str) -> list[Rule]:
    return _rules_in(folder / ".gitignore", base, f"{base}.gitignore")


def inherited(root: Path) -> list[Rule]:
    """The rules that a git repository has for `root`, from outside it.

    Whoever ingests a folder wants some of it, so a rule that leaves out all of it does not count.
    """
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None:
        return []
    places = [(folder, ".gitignore") for folder in reversed(root.parents) if folder.is_relative_to(top)]
    rules = []
    for folder, name in [(top, ".git/info/exclude"), *places]:
        down = root.relative_to(folder).parts
        whole = ["".join(f"{part}/" for part in down[:depth]) for depth in range(len(down) + 1)]
        for rule in _rules_in(folder / name, "", "../" * len(down) + name):
            if rule.negated or not any(map(rule.matches, [*whole[1:], whole[-1] + _ANY_NAME])):
                rules.append(replace(rule, to_root=whole[-1]))
    return rules


def _rules_in(path: Path, base: str, shown: str) -> list[Rule]:
    lines = path.read_text("utf-8-sig", errors="surrogateescape").split("\n") if path.is_file() else []
    rules = []
    for number, line in enumerate(lines, 1):
        with contextlib.suppress(InputError):  # git passes over a malformed line too.
            rules += _rule(line, base, f"Line {number} of {shown} says {line.strip()}")
    return rules


def exclusions(lines: Iterable[str], base: str) -> list[Rule]:
    """The rules of an `exclude` option. They are in lower case, and so must the paths be."""
    given = f" given for {base}" if base else ""
    return [rule for line in lines for rule in _rule(line.lower(), base.lower(), f"The exclude{given} says {line}")]


def patterns(lines: Sequence[str]) -> GitIgnoreSpec:
    """Patterns that match a file by its own name or by that of any folder above it."""
    try:
        return GitIgnoreSpec.from_lines(lines)
    except ValueError as error:
        raise InputError(f"A pattern cannot be used: {error}") from None


def _rule(line: str, base: str, origin: str) -> list[Rule]:
    patterns([line])
    line = _WITHOUT_TRAILING_SPACES.findall(line)[0]
    body = line.removeprefix("!").removesuffix("/")
    if not body or line.startswith("#"):
        return []
    whole = _LAST_DOUBLE_STAR.sub("**/*", body if "/" in body else f"**/{body}")
    return [Rule(origin, base, patterns([f"/{whole.removeprefix('/')}{_END}"]), line[0] == "!", line[-1] == "/")]
