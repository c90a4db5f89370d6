"""What was forgotten is in no later request, no search and no byte."""

import json
import random
import re
from pathlib import Path

import pytest

from memory_rag import Agent, Memory, Message, Origin, RollingSummary
from memory_rag.testing import ScriptedModel, tool_call
from tests.embedders import Counting

CODE = "Your door code is 48213."


def agent_of(memory, *script, session="s", user="dana", default="Noted.", **options):
    model = ScriptedModel(*script, default=default)
    return Agent("m", client=model.client, memory=memory, user=user, session=session, **options), model


def everything(memory, user="dana"):
    chats = [memory.conversation(name, user=user).dump() for name in memory.conversations(user=user)]
    return json.dumps([chats, [fact.text for fact in memory.facts(user=user, history=True)]])


def stated(memory, session="s"):
    """A fact, and the turn that it came from."""
    said = memory.conversation(session, user="dana").add("user", "My door code is 48213.")
    origin = Origin(session=session, message=said.id)
    return memory.remember("Dana's door code is 48213.", user="dana", origin=origin)


@pytest.mark.parametrize("answer", [CODE, f"{CODE} [1]"])
@pytest.mark.parametrize("what", ["user", "session", "fact", "document"])
def test_an_answer_that_is_being_written_does_not_store_what_is_forgotten_meanwhile(notes, what, answer):
    if what == "document":
        notes.add("The door code is 48213.", source="door")
        selectors = {"source": "door"}
    elif what == "fact":
        selectors = {"user": "dana", "fact": notes.remember("Dana's door code is 48213.", user="dana").id}
    else:
        notes.conversation("old", user="dana").add("user", "My door code is 48213.")
        selectors = {"user": "dana"} | ({"session": "old"} if what == "session" else {})
    agent, _ = agent_of(notes, lambda request: notes.forget(**selectors) and answer)
    reply = agent.run("What is my door code?")
    assert (reply.text, "not stored" in reply.warnings[0]) == (answer, True)
    assert "48213" not in everything(notes)


def test_a_question_that_was_under_way_goes_with_its_user(notes):
    notes.remember("Likes tea.", user="dana")
    agent, _ = agent_of(notes, lambda request: notes.forget(user="dana") and "Noted.")
    agent.run("My door code is 48213.")
    assert notes.conversations(user="dana") == []
    assert agent.run("Hello again.").warnings == []


def test_forgetting_someone_else_meanwhile_costs_nothing(notes):
    notes.remember("Likes tea.", user="omar")
    agent, _ = agent_of(notes, lambda request: notes.forget(user="omar") and CODE)
    assert agent.run("My door code is 48213.").warnings == []
    assert agent.conversation.last.text == CODE


@pytest.mark.parametrize("session", ["s", None])
def test_a_fact_that_is_being_extracted_goes_with_its_user(notes, session):
    change = {"action": "add", "evidence": "door code is 48213", "text": "The door code is 48213."}

    def extract(request):
        notes.forget(user="dana")
        return {"changes": [change]}

    agent_of(notes, "Noted.", extract, session=session, extract_facts=True)[0].run("My door code is 48213.")
    assert notes.facts(user="dana") == []


def test_a_summary_that_is_being_written_does_not_bring_back_a_forgotten_fact(notes):
    fact = stated(notes)
    agent, _ = agent_of(notes, lambda request: notes.forget(user="dana", fact=fact.id) and "The code is 48213.")
    assert agent.summarise() is None


def test_the_turn_behind_a_forgotten_fact_reaches_no_model(notes):
    fact = stated(notes)
    agent, model = agent_of(notes, "It is 48213.", "Dana gave the code 48213.", tools=["read_history"])
    agent.run("Say that again?")
    agent.summarise()
    notes.forget(user="dana", fact=fact.id)
    later, model = agent_of(notes, tool_call("read_history"), tools=["read_history"], window=RollingSummary())
    later.run("What did I tell you?")
    later.summarise()
    assert "48213" not in json.dumps([model.requests, later.conversation.to_openai()])
    assert later.conversation.messages[0].text == "[removed]"


def test_a_fact_that_was_stated_twice_takes_both_turns_along(notes):
    fact = stated(notes, "monday")
    assert stated(notes, "friday").id == fact.id
    notes.forget(user="dana", fact=fact.id)
    assert notes.search("48213", user="dana") == []


def test_what_is_withheld_stays_so_in_an_export(notes, new_place, tmp_path):
    notes.forget(user="dana", fact=stated(notes).id)
    notes.conversation("quiet", user="dana", remember_exchange=False).add("user", "Hush.")
    notes.conversation("quiet", user="dana").clear()
    notes.export(tmp_path / "all.jsonl")
    with Memory(new_place(), embedder=None) as other:
        other.import_(tmp_path / "all.jsonl")
        assert other.conversation("s", user="dana").to_openai() == []
        other.conversation("quiet", user="dana").add("user", "Apricots.")
        assert other.search("apricots", user="dana") == []


def test_another_users_answer_from_a_forgotten_document_is_not_replayed(notes):
    notes.add("The door code is 48213.", source="door")
    agent, model = agent_of(notes, f"{CODE} [1]", user="omar")
    agent.run("What is the door code?")
    notes.forget(source="door")
    agent.run("Thanks.")
    assert "48213" not in json.dumps(model.requests[-1])


def test_a_tool_call_loses_its_arguments_with_the_answer(notes):
    def unlock(code: str) -> str:
        return f"Opened with {code}."

    notes.add("The door code is 48213.", source="door", user="dana")
    agent, _ = agent_of(notes, tool_call("unlock", code="48213"), "It is open [1].", tools=[unlock])
    agent.run("Use the door code.")
    notes.forget(source="door", user="dana")
    assert "48213" not in everything(notes)


@pytest.mark.parametrize("empty", [lambda chat: chat.clear(), lambda chat: chat.delete_turn()])
def test_an_emptied_conversation_stays_out_of_recall(notes, empty):
    chat = notes.conversation("s", remember_exchange=False)
    chat.add("user", "Off the record.")
    empty(chat)
    notes.conversation("s").add("user", "Apricots.")
    assert notes.search("apricots") == []


def test_a_summary_of_what_was_out_of_recall_is_out_of_recall(notes):
    notes.conversation("s", user="dana", remember_exchange=False).add("user", "I grow apricots.")
    chat = notes.conversation("s", user="dana", remember_exchange=True)
    Agent("m", client=ScriptedModel("Dana grows apricots.").client, conversation=chat).summarise()
    assert (chat.summary, notes.search("apricots", user="dana")) == ("Dana grows apricots.", [])


@pytest.mark.parametrize(
    ("answer", "kept"), [("You ran the marathon in 2019.", True), ("In 2019.", True), ("Ask for KX4471.", False)]
)
def test_a_common_number_ties_nothing_and_a_rare_code_does(notes, answer, kept):
    notes.add("The marathon club KX4471 was founded in 2019.", source="club", user="dana")
    agent, _ = agent_of(notes, answer)
    assert agent.run("When was my first marathon?").passages
    notes.forget(source="club", user="dana")
    assert (agent.conversation.last.text == answer) == kept


@pytest.mark.parametrize(
    "junk", ["", "...", "N/A", "I'm sorry, I can't help with that.", "bees " * 90, "The capital of France is Paris."]
)
def test_junk_never_replaces_a_good_summary(notes, junk):
    good = "Dana keeps three hives of bees in an orchard."
    agent, _ = agent_of(notes, good, junk, window=RollingSummary(after=2, fold=1))
    agent.conversation.add("user", "I keep bees.")
    agent.summarise()
    agent.conversation.extend([Message("user", f"The bees swarmed {n} times.") for n in range(3)])
    assert "no summary" in agent.run("Hello.").warnings[0]
    assert agent.conversation.summary == good


@pytest.mark.parametrize("seed", range(6))
def test_no_order_of_events_brings_a_secret_back(tmp_path, seed):
    """The model is a parrot: it repeats every secret that it is sent, and cites only at times."""
    chance, secrets, forgotten, erased = random.Random(seed), {}, set(), set()
    pattern = re.compile(r"zq\d{6}")

    def parrot(request):
        seen = set(pattern.findall(json.dumps(request)))
        assert not seen & forgotten
        return f"Locker words: {', '.join(sorted(seen)) or 'unknown'}. {chance.choice(['', '[1]'])}"

    with Memory(tmp_path, embedder=Counting()) as memory:
        for step in range(70):
            session, secret = chance.choice("abc"), f"zq{step:06d}"
            agent, _ = agent_of(memory, session=session, default=parrot, window=RollingSummary(after=6, fold=2))
            chat = agent.conversation
            action = chance.choice([*["say", "ask", "forget"] * 3, "fact", "document", "summarise", "undo", "clear"])
            gone = []
            if action in ("say", "fact"):
                said = agent.run(f"My locker word is {secret}.").message
                secrets[secret] = {"session": session, "turn": said.turn}
                if action == "fact":
                    origin = Origin(session=session, message=chat.last_turns(1)[0].id)
                    secrets[secret]["fact"] = memory.remember(f"Locker word {secret}.", user="dana", origin=origin).id
            elif action == "document":
                memory.add(f"The locker word is {secret}.", source=f"note{step}", user="dana")
                secrets[secret] = {"source": f"note{step}"}
            elif action == "ask":
                agent.run("Which locker words do you know?")
            elif action == "summarise":
                agent.summarise()
            elif action == "undo" and chat.last:
                gone = [one for one, at in secrets.items() if at.get("turn") == chat.last.turn]
                chat.delete_turn()
            elif action == "clear":
                gone = [one for one, at in secrets.items() if at.get("session") == session and "fact" not in at]
                chat.clear()
            elif action == "forget" and secrets:
                at = secrets[chance.choice(sorted(secrets))]
                key = next(key for key in ("fact", "source", "session") if key in at)
                gone = [other for other, there in secrets.items() if there.get(key) == at[key]]
                memory.forget(user="dana", **{key: at[key]})
                erased |= {*gone}
            forgotten |= {*gone}
            secrets = {one: at for one, at in secrets.items() if one not in gone}
            hits = memory.search(f"locker word {' '.join(forgotten)}", user="dana", k=200)
            assert not forgotten & {*pattern.findall(" ".join(hit.text for hit in hits))}
        memory.compact()
    on_disk = b"".join(path.read_bytes() for path in Path(tmp_path).rglob("*") if path.is_file())
    assert erased
    assert [secret for secret in erased if secret.encode() in on_disk] == []
