"""The one screen for keys, tokens and passwords: which files are secrets, and where other text holds one.

Patterns run only on the lines that hold a cue, since a search for plain bytes is far quicker than any of them.
"""

import functools
import json
import re
import string
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

from memory_rag.text.layout import Document

MASK = "[masked]"
VERSION = 1
"""Raise it when the screen finds more or less: the next ingest then reads every file again."""

Span = tuple[int, int]

_SECRET_NAME = re.compile(
    r"id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][\w-]*)?|ssh_host_\w+_key|kubeconfig(?:\.ya?ml)?"
    r"|[._]?(?:netrc|pgpass|htpasswd|npmrc|pypirc|git-credentials|vault-token)|pgpass\.conf|\.my\.cnf|credentials"
    r"|(?:.*[._-])?(?:credentials|secrets)\.(?:json|ya?ml|toml|ini|cfg|conf|properties|csv)"
    r"|(?:client_secret|service[_-]?account).*\.json|.*accesskeys\.csv|(?:.* )?passwords\.(?:txt|csv|xlsx?|json)"
    r"|.*\.(?:env|(?:tfvars|tfstate)(?:\.json|\.backup)?|ppk|p12|pfx|jks|kdbx)|\.env\.(?!example|sample|template).*"
)
# A private key alone, or the lines of the server's token file.
_SECRET_CONTENT = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*+(?:-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"
    rb"(?:(?!-----).)*+(?:-----END [A-Z0-9 ]+-----)?\s*+"
    rb"|PuTTY-User-Key-File-.*"
    rb"|(?:#[^\n]*+\s*+)*+(?:[!-~]{16,}+[ \t]+(?:admin|user:[^\n]++)(?:\s++|\Z)(?:#[^\n]*+\s*+)*+)++)",
    re.DOTALL,
)
_MAY_LIST_PASSWORDS = re.compile(r"(?:.*[ ._-])?(?:passwords?|logins|credentials|secrets)\.(?:md|markdown|rst|org|txt)")
_LONGEST_SECRET_FILE = 1_000_000

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?:(?!-----).){0,200}?[A-Za-z0-9+/]{32}"
    r"(?:(?:(?!-----).){0,20000}+-----END [A-Z0-9 ]+-----"
    r"|[A-Za-z0-9+/=]*+(?:(?:\\n|[\s>#\"])++[A-Za-z0-9+/=]{16,}+)*+)",
    re.DOTALL,
)

# Keys with a known shape. The other detectors of detect-secrets go by entropy or by a nearby word, and would take
# commit hashes and ordinary code with them.
_DETECTORS = """artifactory aws azure_storage_key discord github_token gitlab_token jwt mailchimp npm openai
    pypi_token sendgrid slack square_oauth stripe telegram_token twilio""".split()  # noqa: SIM905
_NEWER_SHAPES = (
    r"\b(?:sk-(?=[\w-]{0,200}\d)|sk_(?:test|live)_|github_pat_|AIza|hf_(?=[A-Za-z]{30})|gsk_|xai-|npm_(?=\w{36})|whsec_"
    r"|GOCSPX-|ya29\.|hvs\.|dop_v1_|shpat_|AGE-SECRET-KEY-"
    r"|LS0tLS1CRUdJTiB(?:QUkl|SU0EgUFJJ|FQyBQUkl|PUEVOU1NI))[\w-]{20,}"
    r"|(?m:^)[ \t]*+(?P<secret>(?=\S*\d)[\w-]{20,}+)(?=[ \t]+(?:admin\s*$|user:\S))"
)
_KEY_CHARACTERS = bytes(
    ord("x" if chr(code) in f"{string.ascii_letters}{string.digits}_-+" else " ") for code in range(256)
)
_SHORTEST_KEY = 20
_RANDOM = re.compile(r"[A-Za-z0-9]{16}|\d[A-Za-z]+\d|[a-z][A-Z]{2}|\d{8}")
_REST = re.compile(r"(?:[\w+/=-]|\.(?=[\w-]))*")

# Secrets that are known by the name or the command beside them.
_PASSWORD = r"(?:pass(?:w(?:or)?d|wort|phrase)|(?<=[_.-])pass|(?<![^\n])pass(?= *=)|(?<=[a-z_;])pwd)"
_STRONG = (
    rf"(?:{_PASSWORD}|(?:api|access|secret|private)[_ -]?key(?:_base)?|(?<=[_-])secret"
    r"|(?:api|access|auth|refresh|bot)[_-]?token)"
)
_ANY = rf"(?:{_STRONG}|secret|token|pwd|\bpass(?=\W?[:=])|(?-i:_KEY|_AUTH))"
_QUOTED = r"""(?P<quote>["'`])(?P<secret>(?![\s,)])(?:\\.|(?!(?P=quote))[^\\\n]){1,500}+)(?P=quote)(?!\w)"""
_BARE = r"""(?P<secret>[^\s"'`=][^\s"'`]*+)"""
_WITH_DIGIT = r"""(?P<secret>(?=[^\s("'`]{0,200}\d)(?=[^\s("'`]{0,200}[a-z])[^\s"'`(\[=]{6,}+=*+)(?![(\[])"""
_TYPE = r"(?:[: ] ?[\w.&\[]{0,20}(?:str|final)[\w\[\]|? ]{0,20}(?==))"
_SET = rf"""(?:\\?["']\]?|\*\*|\[\d*\]|{_TYPE})?[ \t]*(?::=|=>|[:=])(?:\*\*)?[ \t]*"""
_BY_NAME = (
    rf"{_STRONG}(?:{_SET}| is:? | ist ){_QUOTED}",
    rf"""{_ANY}{_SET}["'`]?{_WITH_DIGIT}""",
    rf"""(?:{_STRONG}|secret|token) (?:is:?|ist) ["'`]?{_WITH_DIGIT}""",
    rf"""(?:secret|token){_SET}["'](?P<secret>[^\s"']{{6,}})["']""",
    rf"(?-i:(?:PASSW(?:OR)?D|PASSPHRASE|_PASS|_PWD|SECRET|_TOKEN|(?:API|ACCESS|SECRET)_?KEY))=(?!=)(?:{_BARE})",
    rf"""{_STRONG}=(?P<secret>[^\s"'`=;&,()\[]{{4,}}+)(?![(\[,)])""",
    rf"""(?<!self\.)(?<!this\.){_STRONG}{_SET}(?P<secret>[^\s"'`=(\[]{{4,}}+)(?<![,;:.])(?=[ \t\r]*(?:$|[#|]))""",
    rf"{_PASSWORD}(?:{_SET}| is:? )(?P<secret>\d{{4,}}+)(?![\w-])",
    rf"""(?:env|define|env\w*\.\w{{3,10}}|property)\(["'][\w.]{{0,60}}{_STRONG}["'], ?(?:default=)?{_QUOTED}""",
    rf"<(?P<tag>\w*{_STRONG})>(?P<secret>[^<\n]++)</(?P=tag)>",
    rf"""--(?:\w{{1,20}}-)?(?:{_STRONG}|secret|token)[ =]["']?"""
    r"""(?P<secret>(?!(?:option|argument|parameter|switch))[^\s"'`-][^\s"'`]{5,})""",
)
# A secret's name, a little syntax, then the value, which may be on the next line. Where the syntax could mean
# something else, the value must look like a password: eight characters or more, with digits mixed in.
_NAME = re.compile(rf"(?i)(?=[abprst])(?:{_STRONG}|(?-i:SECRET|(?<=_)TOKEN))(?![a-z\d_])")
_SYNTAX = r"""(?:[ \t"'`*:=,|?()\[\]{<>-]|(?<=[:=,({])\s++|\b(?:or|value|default|\w{0,20}str(?:ing)?|b(?=["']))\b)"""
_MIXED = (
    r"(?=[\w!@#$%^&*+/~-]{0,99}?(?-i:\d[A-Za-z]{1,9}\d|[a-z]\d+[A-Z!@#]|[a-z][!@#]\d|[A-Z][a-z]{2,20}\d\d))"
    r"(?P<secret>[\w!@#$%^&*+/~-]{8,}+=*+)(?![(\[]|[.:]\S)"
)
_VALUE_FIELD = r"""["']?,?\s{1,80}(?:\{\s{0,80})?["']?(?:value|default)["']? ?[:=] ?"""
_AFTER_NAME = (
    rf"{_SYNTAX}{{1,40}}+{_MIXED}",
    rf"{_VALUE_FIELD}{_QUOTED}",
    rf"{_VALUE_FIELD}{_BARE}(?=[ \t\r]*(?:\n|#|\Z))",
    r"""["']?: [|>][+-]?[ \r]*\n(?P<indent> +)?(?P<secret>\S[^\r\n]*+(?:\r?\n(?P=indent)[^\r\n]++)*+)""",
)
_TABLE_RULE = re.compile(r"\n(?=[^\n]*\|)[ \t|:]*+-[ \t\r|:-]*+(?=\n)")
_TABLE_ROW = re.compile(rf"(?!{_TABLE_RULE.pattern})\n(?=[^\n]*\|)[^\n]++")
_SECRET_COLUMN = re.compile(rf"(?i)[ *`]*+(?:[\w-]+[ _])?(?:{_STRONG}|secret|pwd)s?[ *`\r]*+")
_BY_COMMAND = {
    "env ": rf"(?m)^[ \t]*+ENV \w*(?i:{_STRONG}|secret|token) +(?P<secret>[^\s=][^\r\n]*)",
    "machine ": r"\bmachine \S+ login \S+ password (?P<secret>\S+)",
    "bearer": r"(?i)\bbearer +(?P<secret>(?=[\w.~+/=-]{0,200}[\d=])[\w.~+/=-]{16,})",
    "authorization": r"""(?i)authorization["']?: *["']?(?:basic|token) +(?P<secret>[\w.~+/=-]{16,})""",
    "curl": r"""\bcurl\b.{0,200}? (?:-u ?|--user[ =])["']?[\w.@-]{1,99}:(?P<secret>[^\s"']{4,})""",
    "://": r"""://[^\s:/?#@"']{0,200}:(?P<secret>[^\s/?#"'`]{1,200})@""",
    " -p": r"""(?:\b(?:mysql|mariadb)[\w-]*(?: (?:(?!ssh|mkdir)[^\s|;&]+ ){0,20}?)-p|\bsshpass -p ?"""
    r"""|\b(?:docker login|podman login|mongo\w*) (?:[^\s|;&]+ ){0,20}?-p )"""
    r"""(?P<quote>["'])?(?P<secret>(?(quote)[^"'\n]+|[^\s"'`]+))""",
    "redis-cli": r"""redis-cli (?:[^\s|;&]+ ){0,20}?-a ["']?(?P<secret>[^\s"'`]+)""",
    "identified by": r"(?i)\b(?:user|grant)\b.{1,200}? identified by '(?P<secret>[^'\n]+)'",
    "password '": r"(?i)\b(?:with|encrypted|login) password '(?P<secret>[^'\n]+)'",
}
_NAME_CUES = ("pass", "pwd", "secret", "token", "key", "_auth")
_NAMED = re.compile(rf"""(?i)(?=[abprst_]){_ANY}(?:{_SET}|>|["'],| ist?\b)|--\S*(?:pass|secret|token|key)""")
# What stands where a secret would: a variable, a type, a path, or a word that asks for one.
_STAND_IN = re.compile(
    r"\$(?:[{(].*|[A-Z_]+\d?|[a-z_]+)|\{.*\}|\{\{.*|<.*|%[(s].*|%\w+%|\[.*|[*x.…_-]+|(?:/|~/|\.\.?/)[a-z_./-]+"
    r"|(?i:(?:self|args|settings|config|os|process|env|var|request|this)\.[a-z_.]+|your[\w -]*"
    r"|(?:[a-z]+_|my|new|old)?(?:pass(?:w(?:or)?d|phrase)?|pwd|secret|token|(?:api_?)?key)"
    r"|none|null|nil|true|false|yes|no|y|n|on|off|str|secretstr|string|bytes|text|required|optional|undefined)"
)
_BEFORE, _AFTER = 300, 4_000  # How much of a long line is read around a cue. Some patterns take quadratic time.
_LISTED_LINES = 10


def is_secret_name(base_name: str) -> bool:
    """Whether files of this name, in lower case, hold little but secrets."""
    return bool(_SECRET_NAME.fullmatch(base_name))


def is_secret_content(data: bytes, base_name: str = "") -> bool:
    """Whether this is a file of keys, or one named for passwords in which a third of the lines end in one."""
    if len(data) > _LONGEST_SECRET_FILE:
        return False
    if _MAY_LIST_PASSWORDS.fullmatch(base_name):
        lines = [words for line in data.decode(errors="replace").splitlines() if (words := line.split())]
        lines = [words for words in lines if not words[0].startswith("#")]
        listed = sum(len(words) <= 6 and bool(_compiled(_MIXED).fullmatch(words[-1].strip("`"))) for words in lines)
        if listed and 3 * listed >= len(lines):
            return True
    return bool(_SECRET_CONTENT.fullmatch(data))


def masked(text: str) -> str:
    found = spans(text)
    return _replaced(text, found, [MASK] * len(found))


def tells_of_masks(omissions: str) -> bool:
    """Whether `screened` has left its note among a document's omissions."""
    return bool(re.search(r"password is masked|passwords are masked", omissions))


def screened(document: Document) -> Document:
    """The document with its secrets masked, and a note of that. Lines, sections and tables keep their places."""
    text, layout = document.text, document.layout
    if not (found := spans(text)):
        return document
    masks = [MASK + "\n" * text.count("\n", start, end) * layout.has_lines for start, end in found]
    ends, shifts = [end for _, end in found], [0]
    for (start, end), mask in zip(found, masks, strict=True):
        shifts.append(shifts[-1] + len(mask) - (end - start))

    def moved(offset: int) -> int:
        passed = bisect_right(ends, offset)
        return (min(offset, found[passed][0]) if passed < len(found) else offset) + shifts[passed]

    def label(words: str) -> str:
        """A label that was shortened may end in the first part of a key."""
        return masked(re.sub(r"\S*\d\S*…", "…", words))

    sections = {
        moved(one.start): replace(one, start=moved(one.start), heading=one.heading and label(one.heading))
        for one in layout.sections
    }
    tables = [
        replace(one, start=moved(one.start), end=moved(one.end), header=label(one.header)) for one in layout.tables
    ]
    note = "1 key or password is masked" if len(found) == 1 else f"{len(found):,} keys or passwords are masked"
    if layout.has_lines and len(found) <= _LISTED_LINES:
        lines = dict.fromkeys(str(text.count("\n", 0, start) + 1) for start, _ in found)
        note += f" (line{'s' * (len(lines) > 1)} {', '.join(lines)})"
    return replace(
        document,
        text=_replaced(text, found, masks),
        layout=replace(layout, sections=tuple(sections.values()), tables=tuple(tables)),
        omissions=(*document.omissions, f"{note}."),
        metadata={key: value for key, value in document.metadata.items() if not spans(json.dumps({key: value}))},
    )


def spans(text: str) -> list[Span]:
    """Where the secrets are, in order and without overlap."""
    plain = text.encode("ascii", "replace")  # One byte for each character, so offsets hold for both.
    merged: list[Span] = []
    for start, end in sorted([*_by_shape(text, plain), *_by_context(text, plain.lower())]):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged


def _by_shape(text: str, plain: bytes) -> Iterator[Span]:
    if b"PRIVATE KEY" in plain:
        yield from (found.span() for found in _PRIVATE_KEY.finditer(text))
    for start, end in _lines_with(b"x" * _SHORTEST_KEY, plain.translate(_KEY_CHARACTERS), text):
        for pattern in _shapes() if _RANDOM.search(text, start, end) else ():
            for found in pattern.finditer(text, start, end):
                first, last = found.span("secret" if found.lastgroup else 0)
                first += text[first] in ' \t=:"'
                last -= text[last - 1] in ' \t\r"'
                rest = _REST.match(text, last)  # A pattern may match only the start of a key.
                if rest and rest.end() - first >= _SHORTEST_KEY and _RANDOM.search(text, first, rest.end()):
                    yield first, rest.end()


def _by_context(text: str, lower: bytes) -> Iterator[Span]:
    named = {line for cue in _NAME_CUES for line in _lines_with(cue.encode(), lower, text)}
    work = [(f"(?i){pattern}", line) for line in named if _NAMED.search(text, *line) for pattern in _BY_NAME]
    work += [(pattern, line) for cue, pattern in _BY_COMMAND.items() for line in _lines_with(cue.encode(), lower, text)]
    matches = [found for pattern, line in work for found in _compiled(pattern).finditer(text, *line)]
    names = {name.end() for line in named for name in _NAME.finditer(text, *line)}
    tried = (_compiled(f"(?i){pattern}").match(text, at, at + _AFTER) for at in names for pattern in _AFTER_NAME)
    values = [found.span("secret") for found in (*matches, *tried) if found]
    for start, end in (*values, *(cell for line in named for cell in _cells_under(text, *line))):
        if not _STAND_IN.fullmatch(text[start:end].rstrip(",;)").strip("\"'")):
            yield start, end


def _cells_under(text: str, start: int, end: int) -> Iterator[Span]:
    """If this line heads a Markdown table, the cells of the columns that are named for a secret."""
    if not (row := _TABLE_RULE.match(text, end)):
        return
    columns = {n for n, head in enumerate(_cells(text, start, end)) if _SECRET_COLUMN.fullmatch(text, *head)}
    while columns and (row := _TABLE_ROW.match(text, row.end())):
        cells = _cells(text, row.start() + 1, row.end())
        yield from (cell for n, cell in enumerate(cells) if n in columns and cell[0] < cell[1])


def _cells(text: str, start: int, end: int) -> Iterator[Span]:
    """Where each cell of a row is, without the spaces and backticks around it."""
    start = end - len(text[start:end].lstrip().removeprefix("|"))
    for cell in re.split(r"(?<!\\)\|", text[start:end]):
        first = start + len(cell) - len(cell.lstrip(" \t`"))
        yield first, first + len(cell.strip(" \t\r`"))
        start += len(cell) + 1


def _lines_with(cue: bytes, searched: bytes, text: str) -> Iterator[Span]:
    at = searched.find(cue)
    while at >= 0:
        start = text.rfind("\n", least := max(at - _BEFORE, 0), at) + 1 or least
        end = text.find("\n", at, at + _AFTER)
        yield start, min(at + _AFTER, len(text)) if end < 0 else end
        at = searched.find(cue, at + _AFTER // 2 if end < 0 else end)


def _replaced(text: str, found: list[Span], masks: list[str]) -> str:
    kept, done = [], 0
    for (start, end), mask in zip(found, masks, strict=True):
        kept += [text[done:start], mask]
        done = end
    return "".join([*kept, text[done:]])


_compiled = functools.cache(re.compile)


@functools.cache
def _shapes() -> list[re.Pattern[str]]:
    """Only the library's patterns are used. A detector would also send what it finds to its vendor, to verify it."""
    modules = [import_module(f"detect_secrets.plugins.{name}") for name in _DETECTORS]
    kinds = (kind for one in modules for kind in vars(one).values() if getattr(kind, "__module__", "") == one.__name__)
    return [re.compile(_NEWER_SHAPES), *(pattern for kind in kinds for pattern in getattr(kind, "denylist", ()))]
