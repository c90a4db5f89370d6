"""Reducing a pasted traceback or log to its error. The other lines would outweigh it, and match the wrong pages."""

import re

_FRAME = re.compile(
    r"""\s*(?:File ".*", line \d|at \S.*[(:]\S*\d|#\d+ +\S|from \S+:\d+:in |\S+\.\w+:\d+(?::| \+0x|$))"""
)
_ERROR = re.compile(
    r"(?i:error|exception|warning|fatal|panic|failed|denied|refused|\berr\b)|\bERR_|^[\w.]+\.[A-Z]\w+: "
)
_PREAMBLE = re.compile(r"Traceback \(most recent|During handling of|The above exception|\s*(?:raise|throw) ")
_LOGGED = re.compile(r"\W{0,2}(?:\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|\w{3} +\d+ \d\d:)|\W{0,2}(?:INFO|DEBUG|TRACE|npm|\$)\b")
_TIME = re.compile(r"[\[(]?\b\d{4}-\d\d-\d\d[T ]?|\b\d\d:\d\d:\d\d[.,\d]*Z?[\])]?")


def essentials(text: str) -> str:
    """The last errors, and what the user wrote around the paste. Any other text is returned as it is."""
    lines = [line for line in text.splitlines() if line.strip()]
    pasted = [at for at, line in enumerate(lines) if _FRAME.match(line) or _LOGGED.match(line)]
    if len(lines) < 3 or not pasted:
        return text
    candidates = [line for line in lines if not (_PREAMBLE.match(line) or line.startswith("```"))]
    errors = [line for line in candidates if _ERROR.search(line) and not line.startswith(("  ", "\t"))][-2:]
    if not errors and not any(map(_FRAME.match, lines)):
        return text
    around = {*lines[: pasted[0]], *(line for line in lines[pasted[-1] + 1 :] if not line[0].isspace())}
    return "\n".join(_TIME.sub("", line).strip() for line in candidates if line in around or line in errors) or text
