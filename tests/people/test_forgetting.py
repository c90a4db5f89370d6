import pytest

from memory_rag import Citation, InputError, Memory, Message, Origin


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
