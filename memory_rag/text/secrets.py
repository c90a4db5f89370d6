"""Masking keys, tokens and passwords, with the patterns of detect-secrets."""

import functools
import re
from importlib import import_module

MASK = "[masked]"

# Its other detectors go by entropy or by a nearby word, and would take commit hashes and ordinary code with them.
_DETECTORS = """artifactory aws azure_storage_key basic_auth discord github_token gitlab_token jwt mailchimp npm openai
    pypi_token sendgrid slack square_oauth stripe telegram_token twilio""".split()  # noqa: SIM905
_NAME = r"(?:(?:api|access|secret)[_ -]?key|secret|token|passw(?:or)?d|passphrase|pwd|(?-i:_KEY|_PASS|_AUTH))"
_OWN = (
    # It finds only the first line of a private key, and lacks the newer vendors.
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z0-9 ]+-----|\Z)",
    r"\b(?:sk-(?=[\w-]{0,200}\d)|sk_(?:test|live)_|github_pat_|AIza|hf_(?=[A-Za-z]{30})|gsk_|xai-|npm_(?=\w{36})|whsec_)[\w-]{20,}",
    r"(?i)\b(?:bearer|authorization: *basic) +(?P<secret>(?=[\w.~+/=-]{0,200}[\d=])[\w.~+/=-]{16,})",
    r"(?:://(?=:[^\s@]{1,200}@)|\bcurl\b.{0,200}? (?:-u ?|--user[ =])[\"']?[\w.@-]{1,99}):(?P<secret>[^\s@\"'$<{]{4,})",
    rf"""(?i)--(?:\w{{1,20}}-)?{_NAME} +["']?(?P<secret>[^\s"'$<{{-][^\s"']{{5,}})""",
    rf"""(?i){_NAME}["']?(?: *[:=] *| is )(["'])(?P<secret>[^\s"'$<{{]{{6,}})\1""",
    rf"(?i){_NAME}(?: *[:=] *| is:? )(?P<secret>(?=[^\s(]{{0,200}}\d)[^\s\"'$<{{(\[][^\s\"'(\[]{{5,}}+)(?![(\[])",
)
_REST = re.compile(r"(?:[\w+/=-]|\.(?=[\w-]))*")
_LONGEST_LINE = 4_000


def masked(text: str) -> str:
    for pattern in _own():
        text = pattern.sub(_mask, text)
    # Some of the library's patterns take quadratic time on a long line.
    step = _LONGEST_LINE // 2
    spans = sorted(
        (found.start(1), found.end(1))
        if found[0].startswith("://")
        else (found.start() + found[0][0].isspace(), _end(text, found))
        for pattern in _library()
        for start in range(0, len(text), step)
        for found in pattern.finditer(text, start, start + _LONGEST_LINE)
    )
    kept, done = [], 0
    for start, end in spans:
        kept += [text[done:start], MASK] if start >= done else []
        done = max(done, end)
    return "".join([*kept, text[done:]])


def _end(text: str, found: re.Match[str]) -> int:
    """A pattern may match only the start of a token."""
    rest = _REST.match(text, found.end() - found[0][-1].isspace())
    return rest.end() if rest else found.end()


def _mask(found: re.Match[str]) -> str:
    start, end = found.span("secret") if "secret" in found.groupdict() else found.span()
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]


@functools.cache
def _own() -> list[re.Pattern[str]]:
    return list(map(re.compile, _OWN))


@functools.cache
def _library() -> list[re.Pattern[str]]:
    """Only the patterns are used. A detector would also send what it finds to its vendor, to verify it."""
    modules = [import_module(f"detect_secrets.plugins.{name}") for name in _DETECTORS]
    kinds = (kind for one in modules for kind in vars(one).values() if getattr(kind, "__module__", "") == one.__name__)
    return [pattern for kind in kinds for pattern in getattr(kind, "denylist", ())]
