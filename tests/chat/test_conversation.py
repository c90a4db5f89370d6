import threading
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel

from memory_rag import Conversation, InputError, Media, Memory, Message, NotFoundError, ToolCall

WEATHER = ToolCall(id="a", name="weather", arguments='{"city": "Lyon"}')
TIDES = ToolCall(id="b", name="tides", arguments="{}")


def texts(messages):
    return [message.text for message in messages]


def exchange(chat, *numbers):
    for number in numbers:
        chat.add("user", f"q{number}")
        chat.add("assistant", f"a{number}")


def tool_turn(chat):
    chat.add("user", "Can I sail?")
    chat.add("assistant", tool_calls=[WEATHER, TIDES])
    chat.add("tool", "sunny", tool_call_id="a")
    chat.add("tool", "high", tool_call_id="b")
    chat.add("assistant", "Yes.")


def test_a_message_gets_an_id_a_turn_and_a_time(chat):
    message = chat.add("user", "I keep bees.", name="Dana", metadata={"mood": "glad"})
    assert (message.name, message.metadata) == ("Dana", {"mood": "glad"})
    assert message.id
    assert message.turn == chat.turn
    assert message.time.tzinfo is not None
    assert chat.messages == list(chat) == [message]
    assert (len(chat), chat.last) == (1, message)


def test_a_naive_time_is_utc(chat):
    assert chat.add("user", "Hi", time="2023-05-08T13:56").time == datetime(2023, 5, 8, 13, 56, tzinfo=UTC)


def test_a_user_message_starts_a_turn_and_others_join_it(chat):
    tool_turn(chat)
    exchange(chat, 1)
    turns = [message.turn for message in chat]
    assert turns == [turns[0]] * 5 + [turns[5]] * 2
    assert turns[0] != turns[5]


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_a_started_turn_takes_the_next_message(chat, role):
    exchange(chat, 1)
    turn = chat.start_turn()
    assert chat.turn == turn
    assert chat.add(role, "Anything else?").turn == turn
    assert chat.add("user", "No.").turn != turn


def test_turns_are_deleted_by_id_or_from_the_end(chat):
    exchange(chat, 1, 2, 3)
    assert chat.delete_turn() == 2
    assert chat.delete_turn(chat.messages[0].turn) == 2
    assert texts(chat) == ["q2", "a2"]
    with pytest.raises(NotFoundError, match="no turn"):
        chat.delete_turn("unknown")
    chat.clear()
    assert (len(chat), chat.last, chat.turn) == (0, None, None)
    with pytest.raises(NotFoundError, match="empty"):
        chat.delete_turn()


def test_last_turns_pairs_and_tool_calls(chat):
    exchange(chat, *range(40))
    tool_turn(chat)
    chat.add("user", "Unanswered")
    assert texts(chat.last_turns(2)) == ["Can I sail?", "", "sunny", "high", "Yes.", "Unanswered"]
    assert chat.last_turns(0) == []
    assert chat.last_turns(99) == chat.messages
    assert [texts(pair) for pair in chat.pairs()[-2:]] == [["q39", "a39"], ["Can I sail?", "Yes."]]
    assert [(call, result.text) for call, result in chat.tool_calls()] == [(WEATHER, "sunny"), (TIDES, "high")]
    assert [call for call, _ in chat.tool_calls(limit=1)] == [TIDES]


def test_search_wants_every_keyword_in_any_case(chat):
    chat.extend([Message("user", text) for text in ("Bees on the STRASSE", "bees", "我养蜜蜂", "100% bees")])
    assert texts(chat.search("straße BEES")) == ["Bees on the STRASSE"]
    assert texts(chat.search("蜜蜂")) == ["我养蜜蜂"]
    assert texts(chat.search("bees", limit=2)) == ["bees", "100% bees"]
    assert chat.search(" ") == []


def test_pages_cover_the_transcript_in_both_directions(chat):
    exchange(chat, 1, 2, 3)
    first = chat.page(limit=4)
    assert first + chat.page(after=first[-1].position) == chat.messages
    last = chat.page(limit=4, newest=True)
    assert chat.page(before=last[0].position, newest=True) + last == chat.messages


def test_content_may_be_a_model_or_parts_with_media(chat):
    class Order(BaseModel):
        item: str
        placed: datetime

    order = Order(item="kettle", placed=datetime(2024, 5, 3, tzinfo=UTC))
    photo = Media(media_type="image/png", data=b"\x89PNG")
    chat.add("user", order)
    chat.add("user", ["What is this?", photo])
    assert Order.model_validate(chat.messages[0].content) == order
    assert chat.last.content == ("What is this?", photo)
    assert chat.to_text().endswith("user: What is this?\n[image/png: attached]")


def test_every_kind_of_media_goes_to_openai_and_back(chat):
    parts = (
        "Look and listen.",
        Media(media_type="image/png", data=b"png"),
        Media(media_type="application/pdf", data=b"%PDF", filename="a.pdf"),
        Media(media_type="audio/mpeg", data=b"mp3"),
    )
    chat.add("user", parts)
    (message,) = chat.to_openai()
    assert [part["type"] for part in message["content"]] == ["text", "image_url", "file", "input_audio"]
    assert message["content"][3]["input_audio"] == {"data": "bXAz", "format": "mp3"}
    assert Conversation([message]).last.content == parts


def test_exports_come_back_as_they_went(chat):
    tool_turn(chat)
    assert Conversation(chat.to_dicts()).messages == chat.messages
    assert Conversation(chat.to_openai()).to_openai() == chat.to_openai()
    assert chat.to_text().splitlines()[1] == 'assistant: [calls weather({"city": "Lyon"})] [calls tides({})]'


def test_the_openai_export_is_valid_whatever_was_stored(chat):
    chat.add("tool", "orphan", tool_call_id="x")
    chat.add("user", "Hi", name="Dana O'Neil")
    chat.add("assistant", tool_calls=[WEATHER, TIDES])
    chat.add("tool", "high", tool_call_id="b")
    asked, called, result = chat.to_openai()
    assert asked["name"] == "Dana_O_Neil"
    assert [call["id"] for call in called["tool_calls"]] == [result["tool_call_id"]] == ["b"]


@pytest.mark.parametrize(("bound", "kept"), [(1, 1), (2, 1), (3, 1), (4, 4), (5, 5), (6, 5)])
def test_max_messages_drops_the_oldest_and_orphans_no_result(new_chat, bound, kept):
    chat = new_chat(max_messages=bound)
    tool_turn(chat)
    assert len(chat) == len(chat.messages) == kept
    assert chat.messages[0].role != "tool"
    assert len(chat.page()) == (5 if chat.session else kept)


def test_a_copy_shares_nothing(chat):
    chat.add("user", "Hi", metadata={"tags": ["a"]})
    branch = chat.copy()
    assert branch.messages == chat.messages
    branch.last.metadata["tags"].append("b")
    branch.add("assistant", "Hello")
    assert [message.metadata for message in chat] == [{"tags": ["a"]}]
    assert branch.session is None


def test_importing_twice_adds_nothing_and_a_longer_export_continues_its_turn(chat):
    old = [Message(role, "ok", time="2023-05-08") for role in ("user", "assistant", "user", "assistant")]
    assert len(chat.extend(old[:3])) == 3
    assert chat.extend(old[:3]) == []
    assert len(chat.extend(old)) == 1
    assert len(chat.pairs()) == 2


def test_add_and_untimed_imports_keep_repeats(chat):
    for _ in range(2):
        chat.add("user", "ok", time="2023-05-08")
        chat.extend([{"role": "user", "content": "ok"}])
    assert len(chat) == 4


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ({"role": "Dana", "content": "Hi"}, "name="),
        ({"role": "tool", "content": "Hi"}, "tool_call_id"),
        ({"role": "user"}, "content"),
        ({"role": "user", "content": 5}, "not int"),
        ({"role": "user", "content": {"x": float("nan")}}, "JSON"),
        ({"role": "user", "content": [{"type": "video"}]}, "video"),
        ({"role": "user", "content": "Hi", "time": "soon"}, "ISO 8601"),
        ({"role": "user", "content": "Hi", "metadata": {"$x": 1}}, "reserved"),
        ({"role": "user", "content": "Hi", "name": ""}, "empty"),
        ({"role": "assistant", "tool_calls": [{"id": "a"}]}, "'name' is missing"),
        ({"role": "assistant", "tool_calls": [5]}, "wrong form"),
        ("Hi", "not str"),
    ],
)
def test_one_bad_message_is_named_and_none_is_stored(chat, bad, reason):
    with pytest.raises(InputError, match=f"Message 2: .*{reason}"):
        chat.extend([Message("user", "Fine"), bad])
    assert len(chat) == 0


def test_text_that_cannot_be_stored_is_mended(chat):
    chat.add("user", "a\0b\ud800")
    assert chat.last.text == "a\ufffdb\ufffd"


def test_threads_lose_no_message(chat):
    threads = [threading.Thread(target=exchange, args=(chat, *range(10))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({message.position for message in chat}) == 80


def test_a_durable_conversation_shows_what_others_wrote_and_forgot(place):
    with Memory(place, embedder=None) as one, Memory(place) as other:
        mine = one.conversation("support", user="dana")
        assert (mine.session, mine.user, len(mine)) == ("support", "dana", 0)
        exchange(other.conversation("support", user="dana"), 1)
        assert texts(mine) == ["q1", "a1"]
        other.forget(user="dana", session="support")
        assert mine.messages == []
