import asyncio

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from memory_rag.serve.mcp_tools import create_server


@pytest.fixture
def call(memory):
    """Calls a tool with the official client. Gives its result, or the text of its error."""

    def call_tool(tool, *, user="dana", groups=(), read_only=False, **arguments):
        async def once():
            async with Client(create_server(memory, user, read_only=read_only, groups=groups)) as client:
                return await client.call_tool(tool, arguments)

        result = asyncio.run(once())
        return result.content[0].text if result.is_error else result.structured_content

    return call_tool


def test_a_document_is_read_around_a_hit_and_onwards(call, memory):
    text = "\n\n".join([*["Water boils."] * 400, "The gate code is 5521.", *["Tea steeps."] * 400])
    memory.add(text, source="manual")
    hit = call("search", query="gate code", k=1)["hits"][0]
    around = call("read_document", source=hit["source"], start=hit["start"], before=100, after=600)
    assert hit["text"] in around["text"]
    assert around["text"] == text[hit["start"] - 100 : hit["start"] + 600]
    rest = call("read_document", source="manual", start=around["end"], before=0, after=20_000)
    assert (rest["text"], rest["end"]) == (text[around["end"] :], rest["length"])
    assert "past the end" in call("read_document", source="manual", start=10**6)


def test_ask_quotes_only_what_the_user_may_read(call, memory):
    memory.add("The gate code is 5521.", source="gate", user="dana")
    memory.add("The gate code is 9999.", source="gate", user="omar")
    answer = call("ask", question="What is the gate code?")
    assert (answer["stop_reason"], answer["text"]) == ("done", '"The gate code is 5521." [1]')


def test_grep_pages_the_users_own_lines_over_mcp_and_http(call, served, memory):
    memory.add("ZQ-1\nZQ-2\nZQ-3", source="parts", user="dana")
    memory.add("ZQ-9", source="parts", user="omar")
    asked = {"pattern": r"zq-\d", "regex": True, "offset": 1, "limit": 1}
    for page in (call("grep", **asked), served.dana.post("/grep", json=asked).json()):
        assert ([hit["text"] for hit in page["hits"]], page["total"]) == (["ZQ-2"], 3)
    assert served.dana.post("/grep", json={"pattern": "(", "regex": True}).status_code == 400


def test_a_conversation_is_read_around_a_hit(call, memory):
    said = ["One.", "Two.", "I keep bees.", "Four.", "Five.", "Six."]
    memory.conversation("hobbies", user="dana").extend({"role": "user", "content": text} for text in said)
    hit = call("search", query="bees", kinds=["message"], since="2020-01-01")["hits"][0]

    def read(**arguments):
        return [one["text"] for one in call("read_conversation", session=hit["source"], **arguments)["messages"]]

    assert read(id=hit["id"], around=1) == said[1:4]
    assert read(around=1) == said[-2:]
    assert "no message 'x'" in call("read_conversation", session="hobbies", id="x")
    assert call("search", query="bees", until="2020-01-01")["hits"] == []


def test_facts_are_remembered_replaced_and_forgotten(call, memory):
    call("remember", text="Lives in Lyon.", key="home")
    porto = call("remember", text="Lives in Porto.", key="home")
    assert call("list_facts")["facts"] == [porto]
    assert call("forget", fact=porto["id"])["facts"] == 2
    assert memory.facts(user="dana", history=True) == []


def test_another_users_data_is_out_of_reach(call, memory):
    memory.add("Omar's locker code is 4417.", source="locker", user="omar")
    memory.conversation("gym", user="omar").add("user", "My locker sticks.")
    fact = memory.remember("Omar's locker is blue.", user="omar")
    before = memory.status()
    assert call("search", query="locker")["hits"] == call("list_facts")["facts"] == []
    assert "There is no" in call("read_document", source="locker")
    assert "There is no" in call("read_conversation", session="gym")
    for selector in ({"fact": fact.id}, {"source": "locker"}, {"session": "gym"}):
        assert "There is no" in call("forget", **selector)
    assert memory.status() == before
    assert call("forget", user="omar", source="locker")["documents"] == 1
    assert call("forget", user="omar", session="gym")["messages"] == 1


def test_forget_takes_no_shared_document_folder_or_whole_user(call, memory, folder):
    (folder / "hours.md").write_text("The shop closes at 17.")
    memory.ingest(folder)
    memory.ingest(folder, name="mine", user="dana")
    memory.remember("Keeps bees.", user="dana")
    before = memory.status()
    assert "shared document" in call("forget", source="docs/hours.md")
    assert "no document" in call("forget", source="mine")
    assert "exactly one" in call("forget")
    assert "must not be empty" in call("forget", session="")
    assert memory.status() == before


def test_read_only_has_no_tool_that_writes(call, memory):
    async def tools():
        async with Client(create_server(memory, "dana", read_only=True)) as client:
            return (await client.list_tools()).tools

    offered = asyncio.run(tools())
    assert (
        " ".join(tool.name for tool in offered) == "search grep ask read_document read_conversation list_facts profile"
    )
    assert all(tool.annotations.read_only_hint and tool.description for tool in offered)
    assert "Unknown tool" in call("remember", read_only=True, text="Keeps bees.")
    assert memory.status().facts == 0


def test_an_unknown_argument_is_refused(call, memory):
    memory.remember("Likes tea.", user="dana")
    assert "no argument 'kind'" in call("search", query="tea", kind="document")
    assert "no argument 'usr'" in call("list_facts", usr="omar")


def test_over_http_each_token_has_its_own_memory(served):
    async def call(who, tool, **arguments):
        async with (
            httpx2.AsyncClient(headers=served.headers(who)) as http,
            Client(streamable_http_client(f"{served.url}/mcp", http_client=http)) as client,
        ):
            return (await client.call_tool(tool, arguments)).structured_content

    fact = asyncio.run(call("dana", "remember", text="Dana keeps bees."))
    assert [len(asyncio.run(call(who, "search", query="bees"))["hits"]) for who in ("dana", "omar")] == [1, 0]
    assert asyncio.run(call("dana", "forget", fact=fact["id"]))["facts"] == 1
    assert served.anonymous.post("/mcp", json={}).status_code == 401
    assert served.omar.post("/mcp?user=dana", json={}).status_code == 403


def test_a_hit_leads_to_its_own_among_documents_with_one_name(call, memory):
    for owner in ({}, {"user": "dana"}, {"group": "ops"}, {"group": "hr"}):
        memory.add(f"The policy of {owner}.", source="policy.txt", **owner)
    hits = call("search", query="policy", groups=["ops"])["hits"]
    assert len(hits) == 3
    for hit in hits:
        whose = {key: hit[key] for key in ("source", "group", "shared")}
        assert call("read_document", groups=["ops"], **whose)["text"] == hit["text"]
    assert "no group 'hr'" in call("read_document", groups=["ops"], source="policy.txt", group="hr")


def test_the_profile_gives_a_private_matter_only_to_a_request_that_it_bears_on(call, memory):
    memory.conversation("s", user="dana").add("user", "I live in Lyon. I take insulin for my diabetes.")
    assert "insulin" not in str([call("profile"), call("profile", request="Suggest a film.")])
    assert "insulin" in str(call("profile", request="Which cold medicine can I take?"))
    assert call("forget", statement="I live in Lyon.")["changed"] == 1
    assert "Lyon" not in str(call("profile"))
