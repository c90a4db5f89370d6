import json

import pytest
import zstandard

from memory_rag import Memory
from memory_rag.testing import ScriptedModel, tool_call
from tests.serve.conftest import token_of

SETTINGS = """
model_provider = "memory"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = {{ apps = false, plugins = false }}

[model_providers.memory]
name = "memory-rag"
base_url = "{url}/v1"
env_key = "MEMORY_RAG_TOKEN"
"""
PROMPT = "Use $tidy. Within how many days are refunds given?"


@pytest.mark.parametrize(
    ("name", "call", "result"),
    [
        pytest.param("llama3.2", tool_call("goals__get_goal"), '"goal"', id="namespace"),
        pytest.param("gpt-5.5", tool_call("tool_search", query="goal"), "goals__get_goal", id="tool search"),
        pytest.param("gpt-6.3-astra", tool_call("exec", input='text("sum " + 6 * 7)'), "sum 42", id="custom tool"),
    ],
)
def test_a_tool_round_trip_draws_on_the_memory_and_the_rollout_is_imported(
    serve, memory, run, home, shop, name, call, result
):
    """Codex offers its tools in another form for each of these names of a model."""
    memory.add("Refunds are given within 30 days of delivery.", source="returns.md")
    model = ScriptedModel(call, "Within 30 days [1].")
    (skill := home / ".codex/skills/tidy").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: tidy\ndescription: Tidies\n---\nAlways use tabs.\n")
    (shop / "AGENTS.md").write_text("Never push.")
    (home / ".codex/config.toml").write_text(SETTINGS.format(url=serve(model, always_remember=True).url))

    assert "Within 30 days" in run(
        "codex", "exec", "--model", name, PROMPT, cwd=shop, MEMORY_RAG_TOKEN=token_of("dana")
    )
    first, second = model.requests
    assert call.name in [tool["function"]["name"] for tool in first["tools"]]
    assert ("30 days of delivery" in first["messages"][0]["content"], "use tabs" in json.dumps(first)) == (True, True)
    assert [result in one["content"] for one in second["messages"] if one["role"] == "tool"] == [True]
    said = [PROMPT, "Within 30 days [1]."]
    assert [one.text for one in memory.conversation("default", user="dana")] == said

    (rollout,) = home.glob(".codex/sessions/**/*.jsonl")
    (packed := home / f"{rollout.name}.zst").write_bytes(zstandard.compress(rollout.read_bytes()))
    for path in (rollout, packed):
        with Memory(embedder=None) as imported:
            imported.import_(path)
            assert [one.text for one in imported.conversation(*imported.conversations())] == said
