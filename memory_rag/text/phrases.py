"""Finding a phrase as a person would type it."""

import re


def phrase_pattern(phrase: str) -> re.Pattern[str]:
    """Matches the phrase in any letter case and with any white space between its words."""
    return re.compile(r"\s+".join(map(re.escape, phrase.split())), re.IGNORECASE)
