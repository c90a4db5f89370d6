import pytest

from memory_rag import Citation, InputError, Memory, Message, Origin
from memory_rag.answer.turn import quoted_turn
from memory_rag.memory import backend_of
from memory_rag.people.reach import REDACTED


@pytest.fixture
def memory(place):
    with Memory(place, embedder=None) as opened:
        yield opened


def test_forgetting_needs_a_selector(memory):
    with pytest.raises(InputError, match="Say what to forget"):
        memory.forget()


def test_a_user_goes_with_all_that_is_theirs(memory):
    for user in ("dana", "eli"):
        memory.add("Owl paper.", source="paper", user=user)
        memory.conversation("s", user=user).add("user", "Owl talk.")
        memory.remember("Owl fact.", user=user)
    counts = memory.forget(user="dana")
    assert (counts.documents, counts.sessions, counts.messages, counts.facts) == (1, 1, 1, 1)
    assert memory.search("owl", user="dana") == memory.conversations(user="dana") == []
    assert len(memory.search("owl", user="eli")) == 3


def test_without_a_user_no_users_data_is_touched(memory):
    memory.add("Owl paper.", source="paper", user="dana")
    memory.conversation("s", user="dana").add("user", "Owl talk.")
    assert not memory.forget(source="paper")
    assert not memory.forget(session="s")
    assert len(memory.search("owl", user="dana")) == 2


def test_a_user_cannot_forget_a_shared_document(memory):
    memory.add("Owl paper.", source="paper")
    assert not memory.forget(source="paper", user="dana")
    assert memory.forget(source="paper").documents == 1


def test_a_session_takes_its_facts_along(memory):
    said = memory.conversation("s").add("user", "I keep bees.")
    fact = memory.remember("Keeps bees.", origin=Origin(session="s", message=said.id))
    kept = memory.remember("Likes tea.")
    assert not memory.forget(session="other", fact=fact.id)
    assert memory.forget(session="s").facts == 1
    assert (memory.facts(), memory.search("bees")) == ([kept], [])


def test_a_fact_goes_with_its_history_and_the_words_it_came_from(memory):
    memory.remember("Lives in Lyon.", key="home")
    said = memory.conversation("s").add("user", "I moved to Porto.")
    fact = memory.remember("Lives in Porto.", key="home", origin=Origin(session="s", message=said.id))
    assert memory.forget(fact=fact.id).facts == 2
    assert memory.facts(history=True) == memory.search("Porto Lyon") == []


def test_a_folder_is_forgotten_by_its_name(memory, folder):
    (folder / "a.md").write_text("Apples.")
    memory.ingest(folder)
    assert memory.forget(source="docs").documents == 1
    assert memory.ingest(folder).added == ["docs/a.md"]


@pytest.mark.parametrize("change", ["edit", "forget"])
def test_an_answer_leaves_recall_with_the_passage_that_it_cited(memory, change):
    memory.add("We close at 17.", source="hours")
    cited = [Citation.of(memory.search("close")[0])]
    memory.conversation("s", user="dana").extend([Message("assistant", "They close at 17 [1].", citations=cited)])
    assert len(memory.search("17", user="dana")) == 2
    if change == "edit":
        memory.add("We close at 19.", source="hours")
    else:
        memory.forget(source="hours")
    assert memory.search("17", user="dana") == []


def test_a_subfolder_is_forgotten_by_its_name(memory, folder):
    for name in ("hr/a.md", "hr-public/b.md"):
        (folder / name).parent.mkdir()
        (folder / name).write_text("Apples.")
    memory.ingest(folder)
    assert memory.forget(source="docs/hr/").documents == 1
    assert memory.sources() == ["docs/hr-public/b.md"]


def test_a_fact_is_forgotten_by_its_key(memory):
    for city in ("Lyon", "Porto"):
        memory.remember(f"Lives in {city}.", key="home", user="dana")
    assert not memory.forget(fact="home", user="eli")
    assert memory.forget(fact="home", user="dana").facts == 2


def test_a_phrase_is_forgotten_as_whole_words_in_any_case(notes):
    said = ["My DIVORCE is final.", "The art class is on Monday.", "We start at nine.", "I lost my card."]
    notes.conversation("chat", user="dana").extend([Message("user", text) for text in said])
    notes.remember("Dana takes an art class.", user="dana")
    would = notes.forget(user="dana", containing="art", dry_run=True)
    assert (would.messages, would.facts) == (1, 1)
    assert notes.facts(user="dana")
    assert not notes.forget(user="dana", containing="car")
    assert notes.forget(user="dana", containing="art") == would
    assert notes.forget(user="dana", containing="divorce").messages == 1
    assert [message.text for message in notes.conversation("chat", user="dana").messages] == said[2:]


def test_users_and_groups_are_listed_and_a_group_moves_by_export(notes, new_place, tmp_path):
    notes.remember("Likes tea.", user="dana")
    notes.remember("Deploy on Mondays.", group="ops", pinned=True, expires="2999-01-01")
    notes.add("The rota.", source="rota", group="ops")
    assert (notes.users(), notes.groups()) == (["dana"], ["ops"])
    notes.export(tmp_path / "ops.jsonl", group="ops")
    with Memory(new_place(), embedder=None) as other:
        other.import_(tmp_path / "ops.jsonl")
        assert (other.users(), other.sources(), other.sources(groups=["ops"])) == ([], [], ["rota"])
        assert other.facts(group="ops") == notes.facts(group="ops")
    notes.forget(group="ops")
    assert (notes.users(), notes.groups()) == (["dana"], [])


def test_one_statement_is_cut_out_wherever_it_was_said(dana, tmp_path):
    memory = dana.memory
    dana.talks("03-01", "I live in Lyon. I'm allergic to nuts.", "Lyon is lovely.")
    dana.talks("04-01", "As you know i live in  Lyon and I keep bees.", "Good for you.")
    dana.talks("05-01", "I live in Lyon Street, in Leeds.", "I see.")
    memory.remember("I live in Lyon.", user="dana")
    memory.conversation("s", user="ben").add("user", "I live in Lyon.")
    memory.export(tmp_path / "before.jsonl")

    preview = memory.forget(user="dana", statement="I live in Lyon.", dry_run=True)
    assert memory.forget(user="dana", statement="I live in Lyon.") == preview
    assert (preview.messages, preview.facts, preview.changed) == (0, 1, 3)
    memory.import_(tmp_path / "before.jsonl")
    memory.export(tmp_path / "after.jsonl", user="dana")
    assert "Lyon" not in (tmp_path / "after.jsonl").read_text().replace("Lyon Street", "")
    assert memory.conversation("03-01", user="dana").page()[0].text == "[removed] I'm allergic to nuts."
    assert "I'm allergic to nuts." in " ".join(dana.profile())
    assert "I keep bees" in memory.search("bees", user="dana")[0].text
    assert memory.search("Lyon", user="ben")


def test_a_quoted_answer_that_holds_a_forgotten_statement_goes_whole(memory):
    memory.conversation("s", user="dana").add("user", "I live in Lyon.")
    chat = memory.conversation("later", user="dana")
    quoted_turn(backend_of(memory), chat, "Where do I live?", user="dana", groups=[], max_tokens=500)
    assert "I live in Lyon." in chat.last.text
    memory.forget(user="dana", statement="I live in Lyon.")
    assert (chat.last.text, chat.last.citations) == (REDACTED, ())


@pytest.mark.parametrize("selectors", [{"statement": "..."}, {"statement": "I swim", "containing": "swim"}])
def test_a_statement_that_selects_nothing_clear_is_refused(notes, selectors):
    with pytest.raises(InputError, match=r"statement|states nothing"):
        notes.forget(user="dana", **selectors)
