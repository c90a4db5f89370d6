"""Forgetting reaches all that the owner has, destroys no more than it must, and outlasts syncs and imports."""

import json
import random
import re
import shutil

import pytest

from memory_rag import Agent, Citation, Media, Memory, Message, Origin
from memory_rag.integrations.langgraph import MemoryStore
from memory_rag.memory import backend_of
from memory_rag.retrieval import cases
from memory_rag.testing import ScriptedModel


def exported(memory, tmp_path):
    memory.export(tmp_path / "all.jsonl")
    return (tmp_path / "all.jsonl").read_text()


def texts(memory, session, user="dana"):
    return [message.text for message in memory.conversation(session, user=user).messages]


def claude_export(path, title, *said):
    messages = [
        {
            "uuid": f"m{at}",
            "sender": ("human", "assistant")[at % 2],
            "text": text,
            "created_at": f"2024-05-01T10:{at:02}",
        }
        for at, text in enumerate(said)
    ]
    path.write_text(json.dumps([{"uuid": title, "name": title, "chat_messages": messages}]))
    return path


@pytest.mark.parametrize(
    ("phrase", "gone", "kept"),
    [
        ("Jose", "I met José's aunt.", "Joseph is late."),
        ("José", "JOSE called.", "Josefa called."),
        ("allergy", "My allergies are bad.", "The allegory is bad."),
        ("allergies", "I have an allergy.", "I am all ears."),
        ("Zoe Muller", "Ask Zoë  Müller-Lang.", "Ask Zoe about Muller."),
        ("divorced", "The divorce is final.", "The diver is fine."),
        ("child", "My children swim.", "It is childish."),
        ("Williams", "Williams's bike.", "William has a bike."),
        ("news", "Good news!", "It is new."),
        ("box", "Two boxes.", "A boxer."),
    ],
)
def test_a_phrase_is_matched_in_its_other_forms_and_not_in_other_words(notes, phrase, gone, kept):
    notes.conversation("s", user="dana").extend([Message("user", gone), Message("user", kept)])
    notes.forget(user="dana", containing=phrase)
    assert texts(notes, "s") == [kept]


def test_a_phrase_goes_from_all_that_its_owner_has_but_documents(notes, tmp_path):
    notes.import_(claude_export(tmp_path / "c.json", "Trip with Quillfeather", "I like trains.", "Good."), user="dana")
    said = notes.conversation("Trip with Quillfeather", user="dana").messages[0]
    notes.remember("Likes trains.", user="dana", origin=Origin(session="Trip with Quillfeather", message=said.id))
    cited = Citation.of(notes.search("trains", user="dana", kinds=["message"])[0])
    chat = notes.conversation("other", user="dana")
    chat.extend([Message("assistant", "Trains [1].", citations=[cited]), Message("user", "Hi.", name="Quillfeather")])
    chat.add("user", ["Look.", Media(media_type="image/png", data=b"x", filename="quillfeather.png")])
    for question in ("Who is Quillfeather?", "Who is Ann?"):
        cases.save(backend_of(notes).writer, "dana", [], question, "a friend")
    items = MemoryStore(notes, user="dana")
    for key, value in {
        "a": {"who": "Quíllfeather"},
        "b": {"Quillfeather": 1},
        "quillfeather": {},
        "d": {"who": "Ann"},
    }.items():
        items.put(("notes",), key, value)
    preview = notes.forget(user="dana", containing="Quillfeather", dry_run=True)
    assert notes.forget(user="dana", containing="Quillfeather") == preview
    assert (preview.documents, preview.messages, preview.changed) == (3, 1, 5)
    assert "llfeather" not in (left := exported(notes, tmp_path))
    assert "Who is Ann?" in left
    assert [item.key for item in items.search(("notes",))] == ["d"]
    assert texts(notes, "Trip with [removed]") == ["I like trains.", "Good."]
    assert notes.check(chat.messages[0].citations[0], user="dana") == "intact"
    assert notes.forget(user="dana", session="Trip with [removed]").facts == 1


def test_a_phrase_stays_in_a_document(notes):
    notes.add("Quillfeather wrote this.", source="paper", user="dana")
    assert not notes.forget(user="dana", containing="Quillfeather")


@pytest.mark.parametrize(
    ("said", "left"),
    [
        ("I have asthma. I also keep bees.", "[removed] I also keep bees."),
        ("I keep bees.\nThe doctor says it is asthma!", "I keep bees.\n[removed]"),
        ("Tengo asma desde niña.", "[removed]"),
        (["I have asthma. I keep bees.", Media(media_type="image/png", data=b"x")], "[removed] I keep bees."),
    ],
)
def test_a_forgotten_fact_is_cut_out_of_the_message_that_stated_it(memory, tmp_path, said, left):
    chat = memory.conversation("s", user="dana")
    origin = Origin(session="s", message=chat.add("user", said).id)
    chat.add("assistant", "Asthma is hard.")
    fact = memory.remember("Dana has asthma.", user="dana", origin=origin)
    memory.remember("Dana keeps bees.", user="dana", origin=origin)
    counts = memory.forget(user="dana", fact=fact.id)
    assert (counts.facts, counts.changed, chat.messages[0].text) == (1, 2, left)
    assert not re.search("asthma|tengo", exported(memory, tmp_path), re.IGNORECASE)
    found = [hit.text for hit in memory.search("beekeeping", user="dana", mode="vector")]
    assert sorted(found) == sorted(["Dana keeps bees.", *[left] * ("bees" in left)])


@pytest.mark.parametrize(
    ("answer", "is_kept"),
    [
        ("Bake it for forty minutes [1].", True),
        ("Use a hot oven [1].", True),
        ("Leave out the walnuts [1].", False),
        ("Yes [1].", False),
    ],
)
def test_an_answer_that_shows_nothing_of_what_it_cites_loses_only_the_citation(notes, answer, is_kept):
    notes.conversation("old", user="dana").add("user", "I am allergic to walnuts.")
    cited = Citation.of(notes.search("walnuts", user="dana")[0])
    chat = notes.conversation("new", user="dana")
    chat.extend([Message("user", "How do I make this cake?"), Message("assistant", answer, citations=[cited])])
    preview = notes.forget(user="dana", session="old", dry_run=True)
    assert (preview.messages, preview.changed, chat.last.text) == (1, 1, answer)
    assert notes.forget(user="dana", session="old") == preview
    assert (chat.last.text == answer, chat.last.citations) == (is_kept, ())


@pytest.fixture
def synced(notes, folder):
    for name in ("a.md", "hr/b.md", "hr/c.md"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"The text of {name}.")
    notes.ingest(folder)
    return notes


@pytest.mark.parametrize(
    "then", ["nothing", "edit", "rename", "move the folder", "ingest the parent", "move the store"]
)
def test_a_forgotten_file_stays_out_of_syncs(synced, folder, tmp_path, new_place, then):
    synced.forget(source="docs/a.md")
    if then == "edit":
        (folder / "a.md").write_text("The new text of a.md.")
    elif then == "rename":
        (folder / "a.md").rename(folder / "z.md")
    elif then == "move the folder":
        folder = shutil.move(folder, tmp_path / "moved" / "docs")
    elif then == "move the store":
        exported(synced, tmp_path)
        (synced := Memory(new_place(), embedder=None)).import_(tmp_path / "all.jsonl")
    with synced:
        report = synced.ingest(tmp_path, include=["*.md"]) if then == "ingest the parent" else synced.ingest(folder)
        assert [name[-4:] for name in synced.sources()] == ["b.md", "c.md"]
        assert sum("forgotten" in one.detail for one in report.ignored) == 1


@pytest.mark.parametrize("name", ["a.md", "hr"])
def test_a_forgotten_file_or_folder_returns_when_it_is_ingested_by_name(synced, folder, name):
    synced.forget(source=f"docs/{name}")
    assert synced.ingest(folder / name, dry_run=True).added
    assert synced.ingest(folder).added == []
    assert synced.ingest(folder / name).added
    (folder / "hr/d.md").write_text("New.")
    assert len(synced.ingest(folder).unchanged) + 1 == len(synced.sources()) == 4


def test_a_replaced_file_stays_as_it_was_left(synced, folder):
    synced.add(b"My own words.", source="docs/a.md")
    synced.ingest(folder)
    assert synced.read("docs/a.md") == "My own words."


@pytest.mark.parametrize("selector", [{"containing": "Porto"}, {"session": "Porto plans"}, {}])
@pytest.mark.parametrize("ours", [False, True])
def test_forgotten_messages_stay_out_of_a_second_import(notes, tmp_path, caplog, selector, ours):
    said = ["I keep bees.", "Nice.", "I am moving to Porto.", "Good luck.", "I like tea."]
    file, user = claude_export(tmp_path / "c.json", "Porto plans", *said), "dana"
    notes.import_(file, user=user)
    if ours:
        notes.export(file := tmp_path / "old.jsonl")
        user = None
    notes.forget(user="dana", **selector)
    before = exported(notes, tmp_path)
    assert not notes.import_(file, user=user)
    assert (exported(notes, tmp_path), "Porto" in before, "forgotten" in caplog.text) == (before, False, True)
    assert notes.import_(file, user=user, restore=True).messages
    assert notes.search("moving", user="dana")


def test_forgotten_facts_and_dated_messages_stay_out_until_they_are_said_anew(notes, tmp_path):
    (file := tmp_path / "mem0.json").write_text(json.dumps([{"memory": "Lives in Porto"}]))
    chat, old = notes.conversation("s", user="dana"), [Message("user", "I live in Porto.", time="2024-01-01")]
    for _ in range(2):
        notes.import_(file, user="dana")
        chat.extend(old)
        counts = notes.forget(user="dana", containing="Porto")
    assert not counts
    chat.add("user", "I live in Porto.")
    notes.remember("Lives in Porto", user="dana")
    assert len(notes.search("Porto", user="dana")) == 2


@pytest.mark.parametrize("seed", range(3))
def test_after_each_forget_the_text_is_nowhere_and_the_rest_is_intact(tmp_path, folder, seed):  # noqa: C901
    chance, code = random.Random(seed), re.compile(r"zq\d{6}")
    held, gone, imports = {}, set(), []
    with Memory(tmp_path / "store", embedder=None) as memory:

        def write(kind, word, user):
            """Returns the selectors that each match this word alone."""
            text, session = f"The locker word is {word}.", f"chat {len(held) + len(gone)}"
            if kind == "file":
                (folder / f"{word}.md").write_text(text)
                memory.ingest(folder)
                return [{"source": f"docs/{word}.md"}]
            if kind == "document":
                memory.add(text, source=word, user=user)
                return [{"user": user, "source": word}]
            if kind == "import":
                imports.append((claude_export(tmp_path / f"{word}.json", f"On {word}", text, f"So, {word}."), user))
                memory.import_(imports[-1][0], user=user)
                return [{"user": user, "containing": word}, {"user": user, "session": f"On {word}"}]
            said = memory.conversation(session, user=user).add("user", f"Hello there. {text}")
            own = [{"session": session}, {"message": said.id}, {"containing": word}]
            if kind == "fact":
                own.append(
                    {"fact": memory.remember(text, user=user, origin=Origin(session=session, message=said.id)).id}
                )
            return [{"user": user, **one} for one in own]

        def ask(user):
            model = ScriptedModel(default=lambda request: f"{' '.join(code.findall(json.dumps(request)))} [1]")
            Agent("m", client=model.client, memory=memory, user=user, session="questions").run("Which locker word?")
            return json.dumps(model.requests)

        for step in range(36):
            user, action = chance.choice(["dana", "omar"]), chance.choice(["write"] * 4 + ["forget"] * 2 + ["again"])
            if action == "write" or not held:
                word = f"zq{step:06}"
                held[word] = write(chance.choice(["file", "document", "import", "message", "fact"]), word, user)
            elif action == "again":
                memory.ingest(folder)
                for file, owner in chance.sample(imports, min(3, len(imports))):
                    memory.import_(file, user=owner)
            else:
                word = chance.choice(sorted(held))
                whole = "user" in held[word][0] and chance.random() < 0.15
                selector = {"user": held[word][0]["user"]} if whole else chance.choice(held[word])
                gone |= {
                    one for one, own in held.items() if one == word or (whole and selector.items() <= own[0].items())
                }
                held = {one: own for one, own in held.items() if one not in gone}
                assert memory.forget(**selector, dry_run=True) == memory.forget(**selector)
                files = b"".join(path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file())
                assert not gone & {*code.findall(files.decode("latin-1"))}
            memory.export(export := tmp_path / f"export-{step}.jsonl")
            imports.append((export, None))
            assert {*code.findall(export.read_text())} == held.keys()
            assert not gone & {*code.findall(ask(user))}
            for word, own in held.items():
                hits = memory.search(word, user=own[0].get("user"), k=50)
                assert any(word in hit.text and hit.role != "assistant" for hit in hits)
            if action == "forget":
                with Memory(embedder=None) as other:
                    other.import_(export)
                    assert other.status().messages == memory.status().messages - 2


@pytest.mark.parametrize("selector", ["fact", "containing"])
def test_the_current_fact_holds_on_when_its_successor_is_forgotten(notes, selector):
    notes.remember("Lives in Lyon.", key="home", time="2020-01-01")
    porto = notes.remember("Lives in Porto.", key="home", time="2990-01-01")
    assert notes.forget(**{selector: porto.id if selector == "fact" else "Porto"}).facts == 1
    assert [fact.text for fact in notes.facts(as_of="2999-01-01")] == ["Lives in Lyon."]
    assert notes.search("Lyon", now="2999-01-01")


def test_questions_that_were_saved_with_no_user_can_be_forgotten(notes):
    cases.save(backend_of(notes).writer, None, [], "Who is Ann?", "a friend")
    assert (notes.forget(source=cases.NAME).documents, notes.sources()) == (1, [])
