import json
from pathlib import Path

import httpx2
import pytest

from memory_rag.testing import ScriptedModel
from tests.serve.conftest import token_of


def speak_and_call(request):
    call = {
        "index": 0,
        "id": "c1",
        "type": "function",
        "function": {"name": "weather", "arguments": '{"city": "Lyon"}'},
    }
    said = {"role": "assistant", "content": "Let me look.", "tool_calls": [call]}
    body = {"choices": [{"index": 0, "delta" if request["stream"] else "message": said, "finish_reason": "tool_calls"}]}
    if request["stream"]:
        return httpx2.Response(200, text=f"data: {json.dumps(body)}\n\n", headers={"content-type": "text/event-stream"})
    return httpx2.Response(200, json=body)


@pytest.mark.parametrize("way", ["generate", "stream"])
def test_a_tool_round_trip_and_a_second_turn_refer_to_earlier_items(serve, memory, run, home, way):
    memory.remember("Lives in Lyon.", user="dana", pinned=True)
    model = ScriptedModel(speak_and_call, "It is dry.", "Welcome.")
    printed = run(
        "node", Path(__file__).with_name("vercel.js"), f"{serve(model).url}/v1", token_of("dana"), way, cwd=home
    )
    assert printed.splitlines() == ["It is dry.", "Welcome."]
    system, *sent = (one["content"] for one in model.requests[2]["messages"])
    assert "Lives in Lyon." in system
    assert sent == ["Is it dry where I live?", "Let me look.", "Sun in Lyon", "It is dry.", "Thanks."]
    stored = [one.text for one in memory.conversation("default", user="dana")]
    assert stored == ["Is it dry where I live?", "It is dry.", "Thanks.", "Welcome."]
