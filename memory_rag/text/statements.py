"""Which sentences of a user's message may be their own statements. The cues are English."""

import re
from collections.abc import Iterable, Iterator

from memory_rag.text.questions import MARKS
from memory_rag.text.sentences import sentence_spans

_SHORTEST, _LONGEST = 8, 500
_LONGEST_TYPED = 2_000  # Past this many characters, all but the opening of a message is taken to be pasted.

_FIRST_PERSON = re.compile(r"\b(?:i|im|my|me|mine|we|our|us)\b", re.IGNORECASE)
_ONLY_ASKS = re.compile(r"(?:wh\w+|how|do|does|did|is|are|can|could|should)\b(?:\W+\w+){0,6}\W*", re.IGNORECASE)
_SECRET = re.compile(r"\b(?:pass(?:word|code|phrase)|pin|api key|card number)\b[^.]{0,30}(?: is|:)", re.IGNORECASE)
"""It can be searched for, but is not sent along with every request."""
_TEXT_KINDS = (
    "e-?mail|message|text|letter|note|post|review|essay|draft|story|poem|article|paragraph|passage|sentence|line"
    "|transcript|bio|comment|reply|lyrics|script|monologue|dialogue|excerpt|tweet"
)
_SAYING = "said|says|wrote|writes|sent|texted|asked|asks|replied|posted|told me|tells me|goes|reads|messaged|emailed"
# From here to the end of the message, the words are someone else's, or not meant.
_HANDED_OVER = re.compile(
    rf"\b(?:{_TEXT_KINDS}|{_SAYING}|translate|proofread|rewrite|rephrase|summari[sz]e"
    r"|edit|correct|fix|check|improve|shorten|the following|below)\b"
    r"[^.!?:\n]{0,80}(?::(?=\s|[\"“])|[.?]?[ \t]*\n\s*\n)"
    r"|^(?:from|subject|sent): |^dear \w|^-{2,} ?(?:forwarded|original)|^on .{6,80} wrote:"
    r"|\b(?:pretend(?:ing)?|imagine|suppose|assume|say|what if|as if) (?:that )?"
    r"(?:i(?:['’]m| am| was| were| have| had)|we)\b"
    r"|\b(?:pretend|imagine) (?:that )?you\b|\bact as (?:an?|my|if)\b|\bif i were\b"
    r"|\b(?:that says|saying) (?:that )?i\b"
    r"|\bhypothetically\b|\bin (?:the )?first person\b|\b(?:perspective|point of view|voice) of\b",
    re.IGNORECASE | re.MULTILINE,
)
_QUOTED = re.compile(
    r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*|^\w[\w ]{0,20}: (?=[^\n]*\n\w[\w ]{0,20}: )[^\n]*\n[^\n]*"
    r"|\"[^\"]{20,}\"|“[^”]{20,}”|«[^»]{20,}»|(?<!\w)['‘]I\b.{12,}?['’](?!\w)|[\"“](?:I|My|We)\b[^\"”]*[\"”]",
    re.MULTILINE | re.DOTALL,
)
_GAME_BEGINS = re.compile(
    r"\b(?:let['’]?s|can we|we['’]?ll|time to|want to|like to) (?:do (?:a|some) )?(?:role-? ?play|pretend)"
    r"|^\W*role-? ?play\b"
    r"|\bi['’]?(?:ll| will) (?:play|be) (?:the (?:role|part)|an?\b[^.]*\byou)"
    r"|\bstay in character\b|\bmy character is\b",
    re.IGNORECASE,
)
_GAME_ENDS = re.compile(
    r"\b(?:out of character|ooc|(?:stop|end|enough|done with)(?: of)?(?: the)? (?:role-? ?play|pretend|game)"
    r"|back to (?:real|normal)|in real life)",
    re.IGNORECASE,
)


def in_role_play(said: Iterable[str], *, playing: bool = False) -> bool:
    """Whether the last of a user's messages, which are oldest first, belongs to a game of make-believe."""
    for text in said:
        playing = (playing or bool(_GAME_BEGINS.search(text[:_LONGEST_TYPED]))) and not _GAME_ENDS.search(
            text[:_LONGEST_TYPED]
        )
    return playing


def own_sentences(message: str) -> Iterator[tuple[int, int]]:
    """The spans of the sentences that are neither pasted nor quoted, and that could say something of their writer."""
    typed = message if len(message) <= _LONGEST_TYPED else message[:_LONGEST_TYPED].partition("\n")[0]
    quoted = [found.span() for found in _QUOTED.finditer(typed)]
    if handed_over := _HANDED_OVER.search(typed):
        quoted.append((handed_over.start(), len(typed)))
    for start, stop in sentence_spans(typed):
        sentence = message[start:stop]
        if any(start < last and first < stop for first, last in quoted):
            continue
        asks_only = sentence.endswith(MARKS) and (_ONLY_ASKS.fullmatch(sentence) or not _FIRST_PERSON.search(sentence))
        if (
            len(sentence.encode()) >= _SHORTEST
            and len(sentence) <= _LONGEST
            and not asks_only
            and not _SECRET.search(sentence)
        ):
            yield start, stop
