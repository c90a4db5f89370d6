"""What the wording of a query gives away. Apart from the question mark, the cues are English."""

import re

MARKS = ("?", "？", "؟")

_ONE_QUESTION = re.compile(
    r"(?:(?![.!]\s).)*[?？؟]|(?:(?:what|where|who|when|why|how|which)(?:'s| is| are| was| do| does| did| am)\b)[^.!]*",
    re.IGNORECASE | re.DOTALL,
)
_ABOUT_ONESELF = re.compile(r"\b(?:my|me|mine|myself|our|(?<!how do )(?<!how can )(?:i|we)|suggest|recommend)\b")
_LAST_TALK = re.compile(r"(?<!the )\blast time\b|\b(?:last|previous) (?:conversation|chat|session)\b")
_WHEN = re.compile(
    r"\bwhen (?:did|do|does|is|are|was|were|will|has|have)\b"
    r"|\bhow long\b|\b(?:what|which) (?:year|month|week|day|date)\b"
)

TIME_WORDS = """yesterday today tonight tomorrow morning night week weekend month year ago last next since recently
    monday tuesday wednesday thursday friday saturday sunday"""
"""How people say when something happened."""

TALK_WORDS = "say said tell told talk mention discuss chat ask write wrote know remember happen"
"""They name no subject: "What did Priya say?", "What happened yesterday?"."""


def is_question(text: str) -> bool:
    """Whether it is one short question and nothing more."""
    return len(text) < 1_000 and bool(_ONE_QUESTION.fullmatch(text.strip()))


def is_personal(query: str) -> bool:
    """Whether the answer is likely to depend on who asks."""
    return bool(_ABOUT_ONESELF.search(query[:2_000].lower()))


def asks_when(query: str) -> bool:
    return bool(_WHEN.search(query[:2_000].lower()))


def means_last_talk(query: str) -> bool:
    return bool(_LAST_TALK.search(query[:2_000].lower()))
