"""Which sentences of a user's message are their own words: not pasted, quoted, make-believe, or a secret."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from memory_rag.language import cues
from memory_rag.language.question import is_request, statement_in
from memory_rag.language.sentences import QUESTION_MARKS, sentence_spans
from memory_rag.text import secrets

VERSION = 4
"""Raise it when other sentences are chosen: stores then score theirs again."""

_SHORTEST, _LONGEST = 4, 500
_LONGEST_TYPED = 2_000  # Past this many characters, all but the opening of a message is taken to be pasted.

_FIRST_PERSON = re.compile(
    r"\b(?:i|im|ive|my|me|mine|we|our|(?-i:us)|ich|mein\w*|mi[rs]?|wir|je|mon|mes|nous|yo|nos)\b|我", re.IGNORECASE
)
_JOKING = re.compile(r"\W*(?:jk|j/k|(?:just |only )?(?:kidding|joking)|not really)\b", re.IGNORECASE)
_REASON = re.compile(
    r"\b(?:given|since|because|as|considering|seeing|in mind|now)(?: that| as)? (?=(?:i|im|my|we|our)\b)", re.IGNORECASE
)
_PASSWORD = re.compile(
    r"\b(?:pass ?(?:word|code|phrase)|passwd|pwd?|api key|log-?in (?:is|details)|credentials|(?-i:PIN)"
    r"|(?:my|our|the|card|bank) pin|pin (?:is|code|number)|(?:door|gate|alarm|lock|safe|access|security|recovery"
    r"|unlock|backup) (?:code|combination)s?|(?:seed|recovery) phrase|passwords (?:are|is)"
    r"|\w*(?:passwort|kennwort|geheimzahl|wachtwoord|lösenord|passord|adgangskode|salasana)\w*|mot de passe"
    r"|contraseña|mi clave|senha|palavra-passe|hasło|heslo|şifre\w*|парол\w+)\b"
    r"(?![ -](?:manager|polic|reset|hash|field|generator|protect))|密码|密碼|パスワード|暗証番号|비밀번호",
    re.IGNORECASE,
)
_IDENTITY = re.compile(
    r"\b(?:national insurance|social (?:security|insurance)|passport|driv(?:ing|er['’]?s) licen[cs]e|sort code"
    r"|my social|(?:id|identity|card|account|routing|tax|nhs|ni|insurance|medicare|licen[cs]e|personal)"
    r" (?:number|no|card|code|id)"
    r"|ssn|nino|iban|cvv|aadhaar|(?-i:ID|NI|SIN|TIN|TFN|BSN|DNI|NIE|NIF|CPF|PAN|PESEL)|codice fiscale|sécurité sociale"
    r"|\w*(?:ausweis|versicherungsnummer|steuernummer|passnummer|kontonummer|personnummer)\w*|pas[as]e?porte?|паспорт\w*"
    r")\b|身份证|マイナンバー",
    re.IGNORECASE,
)
_LONG_NUMBER = re.compile(r"\d(?:[ .-]?[A-Za-z]?\d){4}|\bcvv\b.*\d{3}", re.IGNORECASE)
# A national insurance number, a social security number, a card's number and an IBAN need no name beside them.
_IDENTITY_SHAPE = re.compile(
    r"\b(?:(?i:[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D])|\d{3}-\d\d-\d{4}"
    r"|\d{4}(?:[ -]?\d){11,15}|[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,})\b"
)
_RULE = re.compile(r"(?:please )?(?:never|don['’]?t|do not)\b(?! forget)[a-z ,'’-]*\W*", re.IGNORECASE)
_GOES_ON = re.compile(r"(?:it|that|this|mine|the new one|es)\b.*|(?:\S+ ){0,2}\S+", re.IGNORECASE | re.DOTALL)
_TEXT_KINDS = (
    "e-?mail|message|text|letter|note|post|review|essay|draft|story|poem|article|paragraph|passage|sentence|line"
    "|transcript|bio|comment|reply|lyrics|script|monologue|dialogue|excerpt|tweet"
)
_SAYING = "said|says|wrote|writes|sent|texted|asked|asks|replied|posted|told me|tells me|goes|reads|messaged|emailed"
# From here to the end of the message, the words are someone else's, or not meant.
_HANDED_OVER = re.compile(
    rf"(?:\b(?:this|these|here['’]?s|here is|attached)\b(?: [\w'’-]+){{0,4}} (?:{_TEXT_KINDS})s?"
    rf"|\b(?:{_TEXT_KINDS}) (?:from|by|i (?:got|received))|\b(?:his|her|their|\w+['’]s) (?:{_TEXT_KINDS})"
    rf"|(?<!\bi )(?<!\bi just )(?<!\bi already )\b(?:{_SAYING})|\bthe following|\bbelow"
    rf"|\b(?:translate|proofread|rewrite|rephrase|summari[sz]e|shorten|(?:write|draft) [^.:\n]{{0,40}} for (?!me\b))"
    rf"|\b(?:edit|correct|fix|check|improve|review) (?:this|these|my|the))\b"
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
    r"|\bi['’]?(?:ll| will) (?:play|be) (?:the (?:role|part)|"
    r"(?:an?|the)\b[^.?]*\byou(?:['’]ll| will| can)?(?:['’]re| be| play| are) (?:an?|the|my)\b)"
    r"|\bstay in character\b|\bmy character is\b",
    re.IGNORECASE,
)
_GAME_ENDS = re.compile(
    r"\b(?:out of character|ooc|(?:stop|end|enough|done with)(?: of)?(?: the)? (?:role-? ?play|pretend|game)"
    r"|back to (?:real|normal)|in real life)",
    re.IGNORECASE,
)


class Sentence(NamedTuple):
    start: int
    stop: int
    kind: Literal["statement", "question", "borrowed", "secret"]
    """Only a statement can be the user's biography. What is borrowed is pasted, quoted or make-believe."""


def in_role_play(said: Iterable[str], *, playing: bool = False) -> bool:
    """Whether the last of a user's messages, which are oldest first, belongs to a game of make-believe."""
    for text in said:
        playing = (playing or bool(_GAME_BEGINS.search(text[:_LONGEST_TYPED]))) and not _GAME_ENDS.search(
            text[:_LONGEST_TYPED]
        )
    return playing


def form_of(sentence: str) -> list[float]:
    """What a classifier should know of a sentence apart from its words."""
    return [
        float(bool(_FIRST_PERSON.search(sentence))),
        float(_is_question(sentence)),
        min(len(cues.NAME.findall(sentence)), 3) / 3,
        min(len(sentence.encode()), 120) / 120,
        *(2.0 * bool(marker.search(sentence.lower().replace("’", "'"))) for marker in cues.MARKERS),
    ]


def tells_secret(sentence: str) -> bool:
    """Whether it may give a password or an identity number. A search finds it, but no profile holds it."""
    if _PASSWORD.search(sentence) and not _RULE.fullmatch(sentence):
        return True
    if _IDENTITY_SHAPE.search(sentence) or (_IDENTITY.search(sentence) and _LONG_NUMBER.search(sentence)):
        return True
    return secrets.MASK in secrets.masked(sentence)


def telling_sentences(message: str) -> Iterator[Sentence]:
    """The sentences of a user's message that could say something of a person."""
    typed = message if len(message) <= _LONGEST_TYPED else message[:_LONGEST_TYPED].partition("\n")[0]
    quoted = [found.span() for found in _QUOTED.finditer(typed)]
    if handed_over := _HANDED_OVER.search(typed):
        quoted.append((handed_over.start(), len(typed)))
    secret = has_task = False
    for start, stop in sentence_spans(typed, chat=True):
        sentence = message[start:stop]
        is_personal = _FIRST_PERSON.search(sentence)
        # "I changed my password. It is now ..."
        if secret := tells_secret(sentence) or (secret and bool(_GOES_ON.fullmatch(sentence))):
            yield Sentence(start, stop, "secret")
        elif any(start < last and first < stop for first, last in quoted) or _JOKING.match(typed, stop):
            yield from [Sentence(start, stop, "borrowed")] if is_personal else []
        elif _is_question(sentence) or len(sentence) > _LONGEST:
            yield from _in_question(sentence, start)
        elif len(sentence.encode()) >= _SHORTEST:
            # In "Fix the login. Do not change the API", the second order goes with the first.
            lower = sentence.lower()
            is_for_task = has_task and cues.RESTRICTION.match(lower) and not cues.STANDING.search(lower)
            yield Sentence(start, stop, "question" if is_for_task else "statement")
            has_task |= is_request(sentence) and not cues.STANDING.search(lower)


def _is_question(sentence: str) -> bool:
    """With or without its question mark, or an order for this once. "Explain things simply, always" is none."""
    lower = sentence.lower()
    if cues.ONE_OFF.search(lower) and not cues.OF_ONESELF.match(lower):
        return True
    return sentence.endswith(QUESTION_MARKS) or bool(cues.REQUEST.match(lower) and not cues.STANDING.search(lower))


def _in_question(question: str, start: int) -> list[Sentence]:
    """A question may open with a statement, or end with one as its reason: "..., given that I don't drive?"."""
    stop = start + len(question)
    if 0 < len(head := statement_in(question)) <= _LONGEST:
        return [Sentence(start, start + len(head), "statement"), Sentence(start + len(head), stop, "question")]
    if (reason := _REASON.search(question, 1)) and stop - (cut := start + reason.end()) <= _LONGEST:
        return [Sentence(start, cut, "question"), Sentence(cut, stop - question.endswith(QUESTION_MARKS), "statement")]
    return [Sentence(start, stop, "question")]
