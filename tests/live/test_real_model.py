"""Against a real chat server. Requests are short and sampling is off, so that even a very small model is dependable."""

import asyncio
import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from memory_rag import Agent, Memory

SERVER = os.environ.get("MEMORY_RAG_TEST_LLM", "").rstrip("/")
SAMPLES = Path(__file__).parents[2] / "knowledge_base"
OPTIONS = {"temperature": 0, "max_tokens": 32}

pytestmark = pytest.mark.skipif(not SERVER, reason="MEMORY_RAG_TEST_LLM names no chat server")


@pytest.fixture(scope="module")
def model():
    with urllib.request.urlopen(f"{SERVER}/models", timeout=30) as listing:
        return json.load(listing)["data"][0]["id"]


@pytest.fixture
def command(model, place):
    """Runs `memory-rag` in a process of its own, and gives what it printed."""

    def command(*arguments, typed=""):
        options = [f"--model-option={key}={value}" for key, value in OPTIONS.items()]
        done = subprocess.run(
            [sys.executable, "-m", "memory_rag", *map(str, arguments), "--model", model, "--store", place, *options],
            input=typed,
            capture_output=True,
            text=True,
            env=os.environ | {"OPENAI_BASE_URL": SERVER},
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return command


async def astreamed(agent, task):
    return "".join([text async for text in agent.astream(task)])


MODES = {
    "run": lambda agent, task: agent.run(task).text,
    "stream": lambda agent, task: "".join(agent.stream(task)),
    "arun": lambda agent, task: asyncio.run(agent.arun(task)).text,
    "astream": lambda agent, task: asyncio.run(astreamed(agent, task)),
}


def test_the_sample_folder_gives_a_cited_answer(command):
    answer = json.loads(command("ask", "How long is the refund window?", "--docs", SAMPLES, "--json"))
    assert "30 days" in answer["text"]
    assert [one["source"] for one in answer["citations"]] == ["knowledge_base/returns.md"]
    assert f"[{answer['citations'][0]['number']}]" in answer["text"]
    assert (answer["quoted"], answer["unmatched"]) == (False, [])


@pytest.mark.parametrize("mode", MODES)
def test_a_name_is_remembered(model, mode):
    agent = Agent(model, base_url=SERVER, model_options=OPTIONS)
    MODES[mode](agent, "My name is Alex.")
    assert "Alex" in MODES[mode](agent, "What's my name?")
    assert [message.role for message in agent.conversation] == ["user", "assistant"] * 2


def test_a_name_is_remembered_across_a_restart(model, place, command):
    with Memory(place, embedder=None) as memory:
        Agent(model, base_url=SERVER, model_options=OPTIONS, memory=memory, session="s").run("My name is Alex.")
    assert "Alex" in command("chat", "--session", "s", typed="What's my name?\n")


def test_what_was_said_in_one_chat_is_answered_in_a_new_one_and_not_for_another_user(command):
    command("chat", "--user", "dana", "--session", "monday", typed="My bicycle is called Marigold.\n")
    question = "What is my bicycle called?\n"
    answer, _, sources = command("chat", "--user", "dana", "--session", "friday", typed=question).partition("\n\n")
    assert "Marigold" in answer
    assert "conversation monday" in sources
    assert "Marigold" not in command("chat", "--user", "eli", "--session", "friday", typed=f"{question}/sources\n")
