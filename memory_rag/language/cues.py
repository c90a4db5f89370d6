"""The English wordings that `parse` looks for in lower-case text. The tests list what each must and must not match."""

import re

ONE_QUESTION = re.compile(
    r"(?:(?![.!]\s).)*[?？؟]|(?:(?:what|where|who|when|why|how|which)(?:'s| is| are| was| do| does| did| am)\b)[^.!]*",
    re.DOTALL,
)
PERSONAL = re.compile(r"\b(?:my|me|mine|myself|our|im|ive|(?<!how do )(?<!how can )(?:i|we)|suggest|recommend)\b")
RESUMING = re.compile(
    r"\bwhere were we\b|\bwhere (?:did |had )?(?:we|i) (?:leave|left|stop(?:ped)?|g[eo]t)(?: off| (?:up )?to| it)?\b"
    r"(?=\W*(?:$|last|yes))"
    r"|\bwhat were we (?:just )?(?:doing|working on|talking about|discussing|saying)(?=\W*$)"
)
LAST_SESSION = re.compile(r"(?<!the )\blast time\b|\b(?:last|previous) (?:conversation|chat|session)\b")
CONTINUING = re.compile(
    r"^\W*(?:(?:ok(?:ay)?|thanks|great|so)\W+)?(?:and|but|or|also|then"
    r"|(?:what|how) (?:about|else)|why(?=\W*$)|tell me more|go on)\b"
)
PRONOUN = re.compile(
    r"\b(?:it|its|they|them|their|he|him|his|she|her|those|these|(?:that|this|which) one|(?:that|this)(?=\W*$)"
    r"|(?:is|was|does|did|will) (?:that|this))\b"
)
ABOUT_TALK = re.compile(
    r"\b(?:did|have|had) (?:i|we|you) (?:\w+ )?(?:ask|sa[yi]|t[eo]l|talk|discuss|mention|answer)"
    r"|\b(?:i|we)(?:'ve| have| had)? (?:asked|said|told|talked|discussed|mentioned|recommended|suggested)"
    r"|\b(?:your|my|our) (?:earlier|last|previous) (?:questions?|conversations?|chats?)\b"
)
ABOUT_REPLY = re.compile(
    r"\b(?:did|have|had) you (?:\w+ )?(?:recommend|suggest|advise|give|sa[yi]|t[eo]l|mention|answer)"
    r"|\byou(?:'ve| have| had)? (?:asked|said|told|talked|discussed|mentioned|recommended|suggested|gave|provided"
    r"|wrote)|\b(?:your|my|our) (?:earlier|last|previous) (?:answers?|advice|suggestions?|recommendations?)\b"
)
COUNT_OR_LIST = re.compile(
    r"\bhow (?:many|often)\b"
    r"|\b(?:in total|altogether|so far|everything|(?:all|every) (?:the|my|of|time))\b|^\W*list\b"
    r"|\b(?:what|which) \w+s (?:do|have|did) (?:i|we)\b"
)
OLD_EDITION = re.compile(
    r"\b(?:(?<!how )(?<!years )(?<!year-)old(?:er)?|previous(?:ly)?|former(?:ly)?|archived?|earlier|superseded"
    r"|used to be|did .* use to)\b"
)
REQUEST = re.compile(
    r"\W*(?:(?:hi|hello|hey|ok|so|and|please|also)\W+)*"
    r"(?:(?:tell|show|give|remind) (?:me|us)|let me know|explain|describe|list|find|look up|check|search|summari[sz]e"
    r"|(?:can|could|would|will) (?:you|u)|i wonder|i(?: was|'m| am) wondering"
    r"|i(?:'d| would)? (?:like|want|need) to know"
    r"|(?:what|where|who|when|why|how|which)(?: (?!i\b|we\b)\w+){0,2}(?:'?s| is| are| was| do| does| did| can"
    r"| must| should| will| would| could| have| has)"
    r"|(?:is|are|does|did|can|should) (?:the|there|it|i|we|my)|do (?:i|we|you))\b"
)
WISH = re.compile(  # It wants something done, by whoever reads it.
    r"\W*(?:please|pls|plz|kindly)\b(?! (?:note|remember))|\W*(?:would you )?mind \w+ing\b"
    r"|\W*(?:(?:i|we)(?:'d like| would like|(?: \w+)? (?:need|want))|could do with|need)"
    r" (?:you|some(?:one|body)|.+ (?:to be|being|\w{3,}ed|sent|done|made|put|paid|set))\b"
    r"|\W*(?:some(?:one|body)|you) (?:should|must|needs? to|has to|have to|ought to)\b"
    r"|.{0,60} needs? to be \w+ed\b"
)
BEFORE_ORDER = re.compile(
    r"\W*(?:(?:ok(?:ay)?|so|now|just|then|and|also|hey|hi|let'?s|go ahead and"
    r"|(?:don'?t forget|remember|be sure) to)\W+)*"
)
ORDER = re.compile(r"(?P<verb>[a-z]+) (?P<object>(?:the|my|our|an?|me|us|it|him|her|them|this|all)\b)?(?P<rest>.+)")
AUXILIARY = re.compile(r"\b(?:is|are|was|were|am|has|have|had|will|can|cannot|must|\w+n't)\b")
AFTER_NOUN = re.compile(r"of |number |.{0,20}:|\w+ [a-z]+s (?:on|at|in|every)\b")  # "Book club meets on Mondays"
CLAUSE_IN_ORDER = re.compile(r"\b(?:that|which|who|if|when|once|because|since|before|after|sure|whether)\b.*")
CLAUSE_END = re.compile(r"(?:[,;:]| [-–—]) (?:so |and |but )?| so ")
OF_ONESELF = re.compile(r"(?i)\W*(?:(?:hi|hello|hey|ok|so|well|also)\W+)*(?:i|im|ive|my|we|our|as an?)\b")
NEXT_QUESTION = re.compile(
    r"(?<=[?？؟])\s+(?=\S)|(?:[,;]?\s(?:and|plus|also)(?: also)?,?|;)\s(?=(?:what|where|when|who|why|how|which)\b"
    r"|(?:is|are|do|does|can|will) (?:it|there|they|i|we|you|the)\b)",
    re.IGNORECASE,
)
DEFINITION = re.compile(r"\b(?:defin(?:ed|es?|ition)|declar(?:ed|ation)|implement(?:ed|ation))\b(?!(?: of)? an? )")
OVERVIEW = re.compile(
    r"\b(?:summar(?:y|i[sz]e)|sum up|overview|outline|gist|tl;?dr|(?:main|key) points)\b|^what.*\babout\W*$"
)
LISTING = re.compile(
    r"\b(?:which|what|list|find|all)(?: (?:of|all|the|my|our))* "
    r"(?:documents|docs|files|sources|notes|papers|reports|e-?mails|contracts|filings|conversations)\b"
    r"(?! (?:do|does|should|must) (?:i|we|you)\b| (?:are|is) (?:needed|required))"
    r"(?: (?:mention|refer to|talk about|discuss|cover|contain|are about|that mention|mentioning))?"
)
STANDING = re.compile(
    r"\b(?:always|n?ever|from (?:now|here) on|(?:in|for) (?:the )?future|going forward|whenever|(?:every|any) time)\b"
)
ONE_OFF = re.compile(
    r"\b(?:for now|this (?:time|once)|(?:for|in|during) this (?:one|answer|reply|task|change|fix|pr|ticket"
    r"|session|chat)|until (?:i|we)(?:'ve| have)? \w+)\b"
)
LIMITS_DIET = re.compile(
    r"al+[eé]rg|intol[eé]ran|過敏|过敏|アレルギー|аллерг|co?eliac|diabet|pregnan|\b(?:sober|muslim|islam|kosher|halal)\b",
    re.IGNORECASE,
)
"""To overlook one of these in advice on food does harm, so that is not left to the classifier."""
RESTRICTION = re.compile(r"\W*(?:(?:and|but|please) )*(?:do not|don['’]?t|only|just|keep|leave|make sure|use)\b")
MARKERS = tuple(
    re.compile(rf"\b(?:{words})\b")
    for words in (
        STANDING.pattern,
        r"diagnos\w+|cancer|chemo\w*|miscarri\w+|abortion|pregnan\w+|\w{4,}itis|\w*depress\w+|therap(?:y|ist)|disorder"
        r"|disease|rehab|addict\w*|debts?|bankrupt\w*|prison|jail|arrested|convict\w+|affair|divorce\w*|in confidence"
        r"|panic attacks?|anxiety|hiv|gay|lesbian|voted?",
        r"for now|this (?:time|once|one)|(?:for|in) this|yet|today|just",
        r"scra(?:p|tch)|(?:forget|cancel|ignore|strike|drop) (?:it|that|all|what)|never mind|my mind|second thoughts?",
        r"(?:first|second|third|last|other|that) (?:one|option|thing)|the (?:first|second|third|latter|former)"
        r"|(?:option|number) \w{1,5}|go (?:with|for)",
        r"finally|at last|done|sorted|finished|cancell?ed|no longer|any ?more|got rid|gave up|stopped|quit",
        r"(?:his|her|their|\w+'s) (?:\w+ )?(?:words|bit|bio|blurb|draft|cv|details|text|profile)|on behalf"
        r"|my \w+'s \w+ (?:letter|statement)|for my (?:novel|story|book|play)"
        r"|follows?|below|what (?:s?he|they)|here's",
        r"lol|lmao|ha(?:ha)*|jk|kidding|yeah (?:right|and)|sure,? and",
        r"if i|suppose|imagine|wish i",
    )
)
"""Small words that decide what kind of sentence it is, and that an embedder overlooks. The classifier weighs them."""

# CODE and YEAR are matched against a term, and the other two against the text as it was typed.
NAME = re.compile(r"(?<=[\w,]) [A-Z]\w+")
CODE = re.compile(r"(?:[a-z_]+|\d\d?_)\d[a-z\d_]*")
YEAR = re.compile(r"(?:19|20)\d\d")
IDENTIFIER = re.compile(r"\b(?:\w*_\w*|[A-Za-z]*[a-z][A-Z]\w*|\w+(?=\(\))|(?<=`)\w+(?=`))")

# Words that say what to do, and so are no part of a question's subject.
DEFINITION_WORDS = """define definition declare declaration implement implementation show find function method class
    type constant variable struct interface code"""
OVERVIEW_WORDS = """summary summarise summarize sum overview outline gist tldr tl dr main key point give write please
    short brief briefly file document pdf docx doc md txt html pptx xlsx csv rst odt epub py"""
ORDER_VERBS = """accept activate add adjust amend apply approve archive arrange ask assign attach block book bring
    build buy calculate call cancel change charge chase clean clear close collect compare complete configure confirm
    connect contact convert copy correct create deactivate decline delete deliver deploy disable dispatch download
    draft drop edit email enable enrol escalate exchange export extend fetch file fill finish fix flag follow forward
    generate get give go grant hire hold import increase inform install invite invoice issue keep lock log lower mail
    make mark merge message migrate move notify open order organise organize pause pay phone pick ping place plan post
    postpone prepare print process publish pull purchase push put raise read rebook reduce refund register reimburse
    reject release remove rename renew reopen reorder repair replace reply report request reschedule resend reserve
    reset resolve restart restore resume return revert review revoke rewrite run save schedule sell send set share
    ship sign sort start stop submit subscribe suspend swap switch take tell terminate text transfer translate try
    turn unblock uninstall unlock unsubscribe update upgrade upload use verify waive withdraw write"""
TALK_WORDS = """say said tell told talk mention discuss chat ask write wrote know remember happen
    hablamos hablé dije conté comenté parlé discuté dit raconté gesprochen geredet gesagt erzählt besprochen worüber"""
REQUEST_WORDS = "tell show give remind let know explain check find look wonder like want need please whether"
