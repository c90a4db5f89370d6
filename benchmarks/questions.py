"""Follow-ups put to an agent, misspelt names, and questions about code."""

import asyncio
import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from memory_rag import Agent, Memory
from memory_rag.evaluate import Dataset
from memory_rag.evaluate.scoring import earlier_turns
from memory_rag.testing import ScriptedModel

ASYNCIO = Path(asyncio.__file__).parent


def follow_ups(memory: Memory, data: Dataset) -> Iterator[float]:
    """The gold passages among the first five sources that an agent is given, of as many as five could hold."""
    model = ScriptedModel(default="OK.")
    for question in data.questions:
        agent = Agent("scripted", client=model.client, memory=memory)
        agent.conversation.extend(earlier_turns(question))
        first = list(dict.fromkeys(passage.source for passage in agent.run(question.text).passages))[:5]
        yield sum(target.names[0] in first for target in question.targets) / min(5, len(question.targets))


def misspelt(memory: Memory, data: Dataset) -> Iterator[float]:
    """Whether a short title's longest word finds its page, with an inner letter dropped or two swapped."""
    chance = random.Random(0)
    titles = {name: text.partition("\n")[0].removeprefix("# ").split() for name, text in data.documents.items()}
    longest = [(name, max(title, key=len).lower()) for name, title in titles.items() if 0 < len(title) <= 2]
    for name, word in chance.sample([(name, word) for name, word in longest if len(word) >= 8 and word.isalpha()], 150):
        at = chance.randrange(1, len(word) - 2)
        typed = word[:at] + chance.choice([word[at + 1], word[at + 1] + word[at]]) + word[at + 2 :]
        yield float(name in [hit.source for hit in memory.search(typed, k=5)])


def definitions(memory: Memory, data: Dataset) -> Iterator[float]:
    """Whether the first hit defines a function that is defined once and named four times or more."""
    code = "\n".join(map(memory.read, memory.sources()))
    defined, named = Counter(re.findall(r"def (\w+)\(", code)), Counter(re.findall(r"\w+", code))
    names = sorted(
        name for name, count in defined.items() if count == 1 and "_" in name.strip("_") and named[name] >= 4
    )
    for name in random.Random(0).sample(names, 50):
        yield float(f"def {name}(" in memory.search(f"Where is {name} defined?", k=1)[0].text)
