"""The irregular forms of English words, which a stemmer leaves apart: "What did I buy?", "I bought a kettle."."""

import functools

from memory_rag.text import words

# Left out are forms that are as often another word: "left", "led", "rose", "fed", "sat", and "found" for "founded".
_IRREGULAR = """
    become became, begin began begun, blow blew blown, break broke broken, bring brought, build built, buy bought,
    catch caught, choose chose chosen, come came, deal dealt, dig dug, draw drew drawn, drink drank, drive drove driven,
    eat ate eaten, fall fell fallen, feel felt, fight fought, fly flew flown,
    forget forgot forgotten, freeze froze frozen, get got gotten, give gave given, go went gone, grow grew grown,
    hang hung, hear heard, hide hid hidden, hold held, keep kept, know knew known, learn learnt, lend lent, lose lost,
    make made, mean meant, meet met, pay paid, ride rode ridden, run ran, say said, see saw seen, seek sought,
    sell sold, send sent, shake shook shaken, show shown, sing sang sung, sleep slept, speak spoke spoken,
    spend spent, stand stood, steal stole stolen, swim swam swum, take took taken, teach taught, tell told,
    think thought, throw threw thrown, understand understood, wake woke woken, wear wore worn, win won,
    write wrote written,
    child children, foot feet, goose geese, knife knives, man men, mouse mice, shelf shelves, tooth teeth, wife wives,
    woman women
"""


def forms(term: str) -> tuple[str, ...]:
    """The terms that count as this one, itself among them."""
    return _families().get(term, (term,))


@functools.cache
def _families() -> dict[str, tuple[str, ...]]:
    families = (tuple(dict.fromkeys(words.terms(family))) for family in _IRREGULAR.split(","))
    return {term: family for family in families for term in family}
