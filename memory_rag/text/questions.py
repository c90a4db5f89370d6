"""What the wording of a query gives away. Apart from the question mark, the cues are English."""

import re

MARKS = ("?", "？", "؟")

_ONE_QUESTION = re.compile(
    r"(?:(?![.!]\s).)*[?？؟]|(?:(?:what|where|who|when|why|how|which)(?:'s| is| are| was| do| does| did| am)\b)[^.!]*",
    re.IGNORECASE | re.DOTALL,
)
_ABOUT_ONESELF = re.compile(r"\b(?:my|me|mine|myself|our|(?<!how do )(?<!how can )(?:i|we)|suggest|recommend)\b")
_RESUMING = re.compile(
    r"\bwhere were we\b|\bwhere (?:did |had )?(?:we|i) (?:leave|left|stop(?:ped)?|g[eo]t)(?: off| (?:up )?to| it)?\b"
    r"(?=\W*(?:$|last|yes))"
    r"|\bwhat were we (?:just )?(?:doing|working on|talking about|discussing|saying)(?=\W*$)"
)
_LAST_TALK = re.compile(r"(?<!the )\blast time\b|\b(?:last|previous) (?:conversation|chat|session)\b")
_WHEN = re.compile(
    r"\bwhen (?:did|do|does|is|are|was|were|will|has|have)\b"
    r"|\bhow long\b|\b(?:what|which) (?:year|month|week|day|date)\b"
)

_OPENER = re.compile(
    r"\W*(?:(?:ok(?:ay)?|thanks|great|so)\W+)?(?:and|but|or|also|then"
    r"|(?:what|how) (?:about|else)|why\W*$|tell me more|go on)\b"
)
_PRONOUN = re.compile(
    r"\b(?:it|its|they|them|their|he|him|his|she|her|those|these|(?:that|this|which) one|(?:that|this)(?=\W*$)"
    r"|(?:is|was|does|did|will) (?:that|this))\b"
)

_NAME = re.compile(r"(?<=[\w,]) [A-Z]\w+")
_DEFINITION = re.compile(r"\b(?:defin(?:ed|es?|ition)|declar(?:ed|ation)|implement(?:ed|ation))\b|^\W*\w+_\w+\W*$")
_OVERVIEW = re.compile(
    r"\b(?:summar(?:y|i[sz]e)|sum up|overview|outline|gist|tl;?dr|(?:main|key) points)\b|^what.*\babout\W*$"
)
_SOURCES = re.compile(
    r"\b(?:which|what|list|find|all)(?: (?:of|all|the|my|our))* "
    r"(?:documents|docs|files|sources|notes|papers|reports|e-?mails|contracts|filings|conversations)\b"
    r"(?! (?:do|does|should|must) (?:i|we|you)\b| (?:are|is) (?:needed|required))"
    r"(?: (?:mention|refer to|talk about|discuss|cover|contain|are about|that mention|mentioning))?"
)

_FORGET = re.compile(
    r"(?<!n't )(?<!not )(?<!never )(?<!\bi )(?<!always )\bforget\b|(?:not|n't|stop) remember"
    r"|\b(?:delete|erase|remove|wipe)\b.*\b(?:memory|records?|facts?|said|told|wrote|mentioned|know|stored|saved)\b"
)

TIME_WORDS = """yesterday today tonight tomorrow morning night week weekend month year ago last next since recently
    monday tuesday wednesday thursday friday saturday sunday"""
"""How people say when something happened."""

OVERVIEW_WORDS = """summary summarise summarize sum overview outline gist tldr tl dr main key point give write please
    short brief briefly file document pdf docx doc md txt html pptx xlsx csv rst odt epub py"""
"""They name no subject in "Give me a short summary of handbook.pdf"."""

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


def last_talk(query: str) -> str:
    """The words by which a query means the conversation before this one, or none."""
    return found[0] if (found := _LAST_TALK.search(query[:2_000].lower())) else ""


def resumes(query: str) -> bool:
    """Whether it asks for the end of the conversation before: "Where were we?"."""
    return bool(_RESUMING.search(query[:2_000].lower()))


def asks_for_definition(query: str) -> bool:
    return bool(_DEFINITION.search(query[:2_000].lower()))


def asks_for_overview(query: str) -> bool:
    return bool(_OVERVIEW.search(query[:2_000].lower()))


def listing(query: str) -> str:
    """The words by which a query asks for many sources, "which documents mention", or none."""
    return found[0] if (found := _SOURCES.search(query[:2_000].lower())) else ""


def refers_back(query: str) -> bool:
    """Whether it has a word such as "it" or "that one", which may stand for something said before."""
    return bool(_PRONOUN.search(query[:2_000].lower()))


def has_name(query: str) -> bool:
    """Whether a word is capitalised in the middle of a sentence."""
    return bool(_NAME.search(query[:2_000]))


def without_names(query: str) -> str:
    return _NAME.sub("", query)


def leans(query: str) -> bool:
    """Whether it refers back, or goes on from the last question: "And the warranty?"."""
    return refers_back(query) or bool(_OPENER.match(query[:2_000].lower()))


def asks_to_forget(text: str) -> bool:
    """True of "Please forget my address", and not of "Don't forget my allergy" or "How do I remove a stain?"."""
    return bool(_FORGET.search(text.lower().replace("’", "'")))
