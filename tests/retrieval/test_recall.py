from datetime import UTC, datetime

import pytest

from memory_rag import Message, Origin, ToolCall

MAY = datetime(2023, 5, 8, 14, tzinfo=UTC)


def test_a_message_is_found_at_once_with_speaker_date_and_metadata(memory):
    memory.conversation("support", user="dana").add("user", "I keep bees.", name="Dana", time=MAY, metadata={"n": 1})
    (hit,) = memory.search("Which insects does she look after?", user="dana")
    assert (hit.kind, hit.source, hit.text, hit.name) == ("message", "support", "I keep bees.", "Dana")
    assert (hit.location.time, hit.metadata) == (MAY, {"n": 1})


def test_a_conversation_can_be_kept_out_of_recall(memory):
    memory.conversation("private", remember_exchange=False).add("user", "I keep bees.")
    assert memory.search("bees") == []
    assert len(memory.conversation("private").messages) == 1


def test_tool_traffic_and_system_text_are_not_recalled(memory):
    call = ToolCall(id="a", name="look", arguments='{"q": "bees"}')
    messages = [Message("system", "Bees."), Message("assistant", "Bees?", tool_calls=[call])]
    memory.conversation("s").extend([*messages, Message("tool", "Bees!", tool_call_id="a")])
    assert memory.search("bees") == []


def test_dates_in_a_question_count_from_the_given_time(memory):
    for session, time, text in [
        ("a", "2023-05-08", "I cooked a curry."),
        ("b", "2023-08-16", "I cooked a stew."),
        ("c", "2024-05-08", "I cooked a risotto."),
    ]:
        memory.conversation(session).add("user", text, time=time)
    assert memory.search("What did I cook in May 2023?")[0].source == "a"
    assert memory.search("What did I cook last week?", now="2023-08-23")[0].source == "b"
    assert memory.search("What did I cook yesterday?", now="2024-05-09")[0].source == "c"


def test_a_named_speaker_is_preferred_but_not_required(memory):
    chat = memory.conversation("s")
    chat.extend([Message("user", "My dog is a beagle.", name="Ana"), Message("user", "My dog is a pug.", name="Ben")])
    assert [hit.name for hit in memory.search("What breed is Ben's dog?")] == ["Ben", "Ana"]
    assert [hit.name for hit in memory.search("What breed is Ana's dog?")] == ["Ana", "Ben"]


def test_a_short_answer_is_found_and_shown_through_its_question(memory):
    chat = memory.conversation("s")
    for n in range(8):
        memory.conversation(f"other{n}").add("user", f"The weather was fine on day {n}.")
    asked = chat.add("assistant", "Which instrument did you play as a child?", time=MAY)
    told = chat.add("user", "That one with the bow, for six years.", time=MAY)
    assert told.id in [hit.id for hit in memory.search("instrument played as a child", k=2)]
    context = memory.context("instrument played as a child")
    assert "2023-05-08" in context.text
    assert f"Assistant: {asked.text}\nUser: {told.text}" in context.text
    assert memory.context("instrument played as a child", exclude=[asked.id, told.id]).text == ""


def test_importing_old_chats_twice_adds_nothing(memory):
    old = [
        Message("user", "Hello.", time=MAY),
        Message("assistant", "Hi.", time=MAY),
        Message("user", "Hello.", time=MAY),
    ]
    for _ in range(2):
        memory.conversation("old").extend(old)
    assert [message.text for message in memory.conversation("old").messages] == ["Hello.", "Hi.", "Hello."]


def test_documents_do_not_crowd_out_a_fact(memory):
    for n in range(30):
        memory.add(f"Dinner idea {n}: what to cook for dinner tonight is beef stew number {n}.", source=f"recipe{n}")
    memory.remember("Dana is vegetarian and cooks no meat.", user="dana")
    assert "fact" in [hit.kind for hit in memory.search("What should I cook for dinner?", user="dana")]
    assert "vegetarian" in memory.context("What should I cook for dinner?", user="dana", max_tokens=300).text


def test_a_conversation_stays_out_of_recall_when_it_is_resumed(memory):
    memory.conversation("private", remember_exchange=False).add("user", "I keep bees.")
    memory.conversation("private").add("user", "The bees swarmed.")
    assert memory.search("bees") == []
    memory.conversation("private", remember_exchange=True).add("user", "The bees are back.")
    assert [hit.text for hit in memory.search("bees")] == ["The bees are back."]


def test_earlier_askings_of_a_question_do_not_bury_its_answer(memory):
    question = "What is my dog called?"
    memory.conversation("first").add("user", "We adopted a dog and named him Biscuit.")
    for n in range(6):
        memory.conversation(f"again{n}").extend([Message("user", question), Message("assistant", "I do not know.")])
    assert "first" in [hit.source for hit in memory.search(question, k=3)]
    assert [hit.source for hit in memory.context(question).hits] == ["first"]


def test_last_time_means_the_session_before_the_one_in_hand(memory):
    memory.conversation("old").add("user", "The fence needs paint.", time="2023-01-05")
    memory.conversation("recent").add("user", "The tomatoes have blight.", time="2023-03-05")
    in_hand = memory.conversation("now").add("user", "Hello again.", time="2023-04-05")
    assert memory.context("What did we talk about last time?", exclude=[in_hand.id]).hits[0].source == "recent"


def test_the_words_behind_a_superseded_fact_are_marked_and_come_last(memory):
    said = memory.conversation("s").add("user", "I live in Lyon.")
    memory.remember("Lives in Lyon.", key="home", origin=Origin(session="s", message=said.id))
    memory.remember("Lives in Porto.", key="home")
    first, last = memory.context("Where do I live?").hits
    assert first.text == "Lives in Porto."
    assert last.text.startswith("User: I live in Lyon. [Since corrected")


def test_a_turn_is_read_with_the_words_of_the_turns_around_it(memory):
    for session, subject in [("a", "kayak"), ("b", "piano"), ("c", "tractor")]:
        memory.conversation(session).extend([Message("user", f"About the {subject}."), Message("user", "It is green.")])
    for session, subject in [("a", "kayak"), ("b", "piano")]:
        hits = memory.search(f"green {subject}", mode="keyword")
        assert {(hit.source, hit.text) for hit in hits[:2]} == {
            (session, "It is green."),
            (session, f"About the {subject}."),
        }
        assert memory.why(f"green {subject}", "It is green.", mode="keyword").signals["exchange"] > 0


def test_a_filtered_turn_lends_no_words_to_its_neighbours(memory):
    def scores(user, before):
        chat = memory.conversation("s", user=user)
        chat.add("user", before, time="2020-01-01")
        chat.add("user", "It is green.")
        chat.extend([Message("user", f"Filler number {n}.") for n in range(3)])
        chat.add("user", "Mine is green.")
        asked = {"user": user, "mode": "keyword", "since": "2021-01-01"}
        return memory.why("green kayak", "It is green.", **asked).signals["exchange"]

    assert scores("ana", "About the kayak.") == pytest.approx(scores("ben", "About the piano."))


@pytest.mark.parametrize(("asked", "said"), [("buy", "bought"), ("took", "taking"), ("children", "child")])
def test_irregular_forms_of_a_word_match_each_other(memory, asked, said):
    memory.conversation("s").add("user", f"Something {said}.")
    memory.add(f"Something {said}.", source="note")
    memory.add("Something else.", source="other")
    assert {hit.source for hit in memory.search(asked, mode="keyword")} == {"s", "note"}


def test_the_words_for_a_date_count_less_in_messages_but_not_in_documents(memory):
    memory.conversation("words").add("user", "Three weeks ago.", time="2020-01-01")
    memory.conversation("subject").add("user", "The kayak.", time="2020-01-01")
    memory.add("Three weeks ago.", source="note")
    hits = memory.search("Which kayak was it three weeks ago?", mode="keyword")
    assert [hit.source for hit in hits] == ["note", "subject", "words"]


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
@pytest.mark.parametrize("question", ["What did Priya say?", "What do you know about Priya?", "Priya"])
def test_a_question_that_names_only_a_speaker_gets_their_words(memory, question, mode):
    memory.conversation("s").add("user", "I started learning the cello.", name="Priya")
    memory.conversation("t").add("user", "I am learning Portuguese.", name="Tom")
    memory.remember("Dana lives in Porto.")
    assert memory.search(question, mode=mode)[0].name == "Priya"
    assert "cello" in memory.context(question, mode=mode).text
    assert not memory.context("What did Priya say about the stock market?", mode=mode)


@pytest.mark.parametrize("question", ["What did we talk about yesterday?", "What did I do yesterday?"])
def test_a_question_that_names_only_a_period_prefers_it_to_its_words(memory, question):
    memory.conversation("april").add("user", "I went to the dentist yesterday.", time="2024-04-16")
    memory.conversation("june").add("user", "Can you suggest something for dinner?", time="2024-06-11")
    assert memory.search(question, now="2024-06-12T12:00")[0].source == "june"
