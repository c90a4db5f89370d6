"""The agent's own time for a turn, with a short and with a long stored conversation.

    python -m benchmarks.turn_cost [--setup NAME] [--json]

A turn is one `Agent.run`: reading the history, retrieval, building the request and storing the exchange. The model is
scripted and answers at once. The window is small enough for the short conversation to fill it, so that both send
requests of one size, and only what is stored differs. The turns of the two alternate, so noise meets both alike.
Exit 1 if a ratio of medians is over the target.
"""

import argparse
import json
import random
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, get_args

from memory_rag import Agent, Conversation, Memory, Message
from memory_rag.testing import ScriptedModel

Setup = Literal["ram", "durable", "keyword recall", "hybrid recall"]

SHORT, LONG = 100, 10_000
TARGET = 1.5
_WINDOW = 2048
_WARM_UP = 5
_TURNS = 30
_PEOPLE = ("Ana", "Bo", "Chen", "Dara", "Eli", "Femi", "Gus", "Hana", "Ivo", "Jun", "Kai", "Lena")
_DEEDS = ("bought", "repaired", "painted", "sold", "borrowed", "lost", "found", "cleaned", "ordered", "returned")
_THINGS = ("bicycle", "kettle", "piano", "tent", "camera", "ladder", "canoe", "lamp", "sofa", "drill", "clock", "map")
_PLACES = ("Lyon", "Porto", "Oslo", "Kyoto", "Quito", "Accra", "Perth", "Turin", "Leeds", "Gdansk")


@dataclass(frozen=True)
class Result:
    setup: Setup
    short_ms: float
    long_ms: float
    ratio: float


def measure(setup: Setup) -> Result:
    """The median turn at `SHORT` and at `LONG` stored messages."""
    chance = random.Random(0)
    times: list[list[float]] = [[], []]
    with ExitStack() as cleanup:
        # Each turn adds two messages, so start lower: the middle turn then has the size that is reported.
        agents = [_agent(setup, size - 2 * _WARM_UP - _TURNS, cleanup) for size in (SHORT, LONG)]
        for _ in range(_WARM_UP + _TURNS):
            question = f"Where was the {chance.choice(_THINGS)} that {chance.choice(_PEOPLE)} {chance.choice(_DEEDS)}?"
            for agent, taken in zip(agents, times, strict=True):
                start = time.perf_counter()
                agent.run(question)
                taken.append(time.perf_counter() - start)
    short_ms, long_ms = (1000 * statistics.median(taken[_WARM_UP:]) for taken in times)
    return Result(setup, round(short_ms, 2), round(long_ms, 2), round(long_ms / short_ms, 2))


def _agent(setup: Setup, size: int, cleanup: ExitStack) -> Agent:
    memory, conversation = None, Conversation()
    if setup != "ram":
        memory = cleanup.enter_context(Memory() if setup == "hybrid recall" else Memory(embedder=None))
        conversation = memory.conversation("long-running", user="dana")
    conversation.extend(_messages(size))
    model = ScriptedModel(default="It was in the shed behind the house.", context_length=_WINDOW)
    recalled = memory if setup.endswith("recall") else None
    return Agent("scripted", client=model.client, conversation=conversation, memory=recalled)


def _messages(count: int) -> Iterator[Message]:
    chance, start = random.Random(1), datetime(2024, 1, 1, tzinfo=UTC)
    for number in range(count):
        who, did, thing, place = map(chance.choice, (_PEOPLE, _DEEDS, _THINGS, _PLACES))
        text = f"{who} {did} the {thing} in {place}, and it came to {chance.randrange(5, 900)} euros in the end."
        yield Message("assistant" if number % 2 else "user", text, time=start + timedelta(minutes=20 * number))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--setup", action="append", choices=get_args(Setup), help="only this one (default: all)")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    arguments = parser.parse_args()
    results = [measure(setup) for setup in arguments.setup or get_args(Setup)]
    if arguments.json:
        print(json.dumps([asdict(result) for result in results], indent=2))
    else:
        print(f"| Conversation | {SHORT:,} messages | {LONG:,} messages | Ratio (target {TARGET}) |\n|---|---|---|---|")
        for one in results:
            print(f"| {one.setup} | {one.short_ms:.1f} ms | {one.long_ms:.1f} ms | {one.ratio:.2f} |")
    return int(any(result.ratio > TARGET for result in results))


if __name__ == "__main__":
    sys.exit(main())
