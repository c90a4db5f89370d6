from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from memory_rag.models.minilm import MiniLM
from memory_rag.text.chunking import chunk
from memory_rag.text.layout import Document, markdown_layout

pieces = st.sampled_from(
    ["\n", "\n\n", "\r\n", " ", ". ", "。", "# ", "## H\n", "- ", "|a|b|\n|-|-|\n", "```", "word", "x" * 90]
)
texts = st.lists(pieces | st.text(max_size=20), max_size=80).map("".join)


def cut(text, size=600, fits=lambda text: True):
    return chunk(Document(text, markdown_layout(text)), size, fits)


@settings(max_examples=300)
@given(texts, st.integers(50, 300))
def test_passages_are_exact_ordered_small_enough_and_cover_the_text(text, size):
    passages = cut(text, size)
    assert all(0 < len(p.text) <= size and text[p.location.start : p.location.end] == p.text for p in passages)
    assert all(one.location.end <= other.location.start for one, other in pairwise(passages))
    assert "".join("".join(p.text for p in passages).split()) == "".join(text.split())


def test_passages_keep_to_their_section_with_its_heading_and_lines():
    passages = cut("# Guide\n\n## Fill\n\nUse cold water.\n\n## Boil\n\nPress the button.\n")
    assert [(p.location.heading, p.location.lines) for p in passages] == [
        ("Guide > Fill", (1, 5)),
        ("Guide > Boil", (7, 9)),
    ]


def test_passages_end_with_their_sentences():
    passages = cut(" ".join(f"This is sentence number {n} of many." for n in range(100)))
    assert all(p.text.startswith("This") and p.text.endswith("many.") for p in passages)


def test_dense_text_is_cut_to_the_embedders_window():
    model, text = MiniLM(), "本店每天晚上九点关门。" * 100 + "a1-b2;" * 200
    assert not all(model.fits(p.embedded_text) for p in cut(text))
    assert all(model.fits(p.embedded_text) for p in cut(text, fits=model.fits))
