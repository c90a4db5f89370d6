import re
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from memory_rag import Agent, Hit
from memory_rag.answer.citations import marks, rewritten, without_marks
from memory_rag.testing import ScriptedModel

PIECES = [*"[]【】^,;-–` \n.\\=()0129١²", "```", "[1]", "[2]", "[3]", "[1-9999]", "[9-1]", "days", "a", "9" * 5000]
NOISE = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join)
PROSE = st.text("abc ,'é中", min_size=1, max_size=20).map(lambda words: f"So {words} then ")


class TwoPassages:
    def __init__(self, second="The Birch is green."):
        self.hits = [Hit(text="The Aster is white.", source="aster"), Hit(text=second, source="birch")]

    def search(self, query, *, k, user):
        return self.hits


MODEL = ScriptedModel(default=lambda request: request["messages"][-1]["content"].removeprefix("Say: "))


def reply_with(text, memory=None):
    return Agent("any", client=MODEL.client, memory=memory or TwoPassages()).run(f"Say: {text}")


@settings(max_examples=500)
@given(NOISE)
def test_the_marks_of_any_text_are_bracketed_and_apart_and_rewriting_touches_nothing_else(text):
    found = list(marks(text))
    assert all(one.end <= following.start for one, following in pairwise(found))
    for mark in found:
        assert re.fullmatch(r"[\[【][\d\[\]【】^ ,;–-]+[\]】]", text[mark.start : mark.end])
        assert 0 < len(mark.numbers) <= 21 * (mark.end - mark.start)
    assert rewritten(text, lambda mark: mark) == text


@settings(max_examples=150)
@given(NOISE, NOISE)
def test_no_answer_or_passage_makes_a_citation_of_what_was_not_given(answer, passage):
    reply = reply_with(f"So {answer}", TwoPassages(f"Birch {passage}"))
    assert all(citation in reply.passages for citation in reply.citations)
    assert len({citation.number for citation in reply.citations}) == len(reply.citations)
    assert len(set(reply.unmatched)) == len(reply.unmatched)


@given(st.lists(st.tuples(PROSE, st.integers(0, 999) | st.integers(1, 2)), min_size=1, max_size=6))
def test_every_mark_in_prose_is_either_cited_or_reported(sentences):
    reply = reply_with(" ".join(f"{words}[{number}]." for words, number in sentences))
    numbers = list(dict.fromkeys(number for _, number in sentences))
    assert [citation.number for citation in reply.citations] == [number for number in numbers if number in (1, 2)]
    assert reply.unmatched == [number for number in numbers if number not in (1, 2)]


def test_a_year_in_brackets_is_no_mark():
    assert reply_with("It was ruled so in Smith [2019].").unmatched == []


def test_a_mark_that_opens_a_sentence_is_judged_by_what_follows_it():
    paper = TwoPassages("According to tests, gooseneck spouts pour slowly [1].")
    assert [one.source for one in reply_with("According to [1], the Aster is white.", paper).citations] == ["aster"]
    assert reply_with("According to [1], gooseneck spouts pour slowly.", paper).unmatched == [1]


def test_a_replayed_answer_reads_well_without_its_marks():
    assert without_marks("According to [1], the shop is shut [2]. According to Bo, it is not.") == (
        "The shop is shut. According to Bo, it is not."
    )
