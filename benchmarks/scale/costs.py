"""The times of single calls, in one store or on one huge source."""

import random
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.scale.stores import StandIn
from benchmarks.speed.workloads import Workloads, settling
from memory_rag import Citation, Memory, Message


def ms(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return (time.perf_counter() - began) * 1e3


def of_store(store: Path, workloads: Workloads) -> dict[str, float]:
    questions, turns = workloads.scale.large.questions, next(iter(workloads.chats.users.values()))
    with Memory(store, embedder=StandIn(workloads)) as memory:
        found = {"Passages": memory.status().passages, "First search, s": ms(lambda: memory.search("owls")) / 1e3}
        for question in questions[:10]:
            memory.search(question)
        time.sleep(settling(memory.status().passages))
        found["Search, new questions, ms"] = median(ms(partial(memory.search, one)) for one in questions[10:])
        found["Search, the same again, ms"] = median(ms(partial(memory.search, one)) for one in questions)
        found["Peak resident memory, MB"] = _figure("/proc/self/status", "VmHWM") / 1e3
        found["Disk, MB"] = sum(path.stat().st_size for path in store.rglob("*")) / 1e6
        words = [max(one.split(), key=len) for one in questions[:21]]
        found["`grep` for a word, ms"] = median(ms(partial(memory.grep, word)) for word in words)
        found["`grep`, in searches"] = found["`grep` for a word, ms"] / found["Search, the same again, ms"]
        after, erasing = [], []
        for question in questions[:21]:
            memory.add(question, source="passing")
            memory.search(question)
            memory.forget(source="passing")
            after.append(ms(partial(memory.search, question)) / ms(partial(memory.search, question)))
        for _ in range(9):
            memory.conversation("chat", user="guest").extend(Message("user", turn["text"]) for turn in turns)
            erasing.append(ms(lambda: memory.forget(user="guest")))
        phrases = [" ".join(memory.search(one)[0].text.split()[:6]) for one in questions[:9]]
        return found | {
            "First search after a removal, times a warm one": median(after),
            "Erasing a user of 30 messages, ms": median(erasing),
            "The slowest of nine erasures, ms": max(erasing),
            "`why`, ms": median(ms(partial(memory.why, "Who won the cup?", phrase)) for phrase in phrases),
        }


def of_huge_sources(workloads: Workloads) -> Iterator[str]:
    draw = random.Random(0)
    lines = [
        f"{n:07} worker {draw.randrange(99)} sent parcel p{draw.getrandbits(24):x} to depot {n % 812}"
        for n in range(900_000)
    ]
    rows = [f"{n},p{draw.getrandbits(24):x},depot {n % 812},{draw.randrange(9_999)}" for n in range(200_000)]
    yield "| Source | `context` | `check` | `check` once changed | An edit | It writes |"
    for name, text in (("parcels.log", "\n".join(lines)), ("parcels.csv", "\n".join(["No,Parcel,Depot,Grams", *rows]))):
        codes = re.findall(r"\bp[0-9a-f]{6}\b", text)[:: len(text) // 2_000][:50]
        with Memory(embedder=StandIn(workloads)) as memory:
            memory.add(text.encode(), source=name)
            searching = median([ms(partial(memory.context, f"Which depot got parcel {code}?")) for code in codes][5:])
            citation = Citation.of(memory.search(codes[1], mode="keyword")[0])
            checking, written = ms(partial(memory.check, citation)), _figure("/proc/self/io", "wchar")
            editing = ms(partial(memory.add, text.replace(codes[1], f"{codes[1]}x").encode(), source=name))
            written = _figure("/proc/self/io", "wchar") - written
            yield (
                f"| {name}, {len(text) / 1e6:.0f} MB | {searching:.0f} ms | {checking:.1f} ms "
                f"| {ms(partial(memory.check, citation)):.0f} ms | {editing / 1e3:.1f} s | {written / 1e6:.1f} MB |"
            )


def _figure(file: str, name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+)", Path(file).read_text())[0])
