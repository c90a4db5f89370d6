"""Writes one of everything in today's formats: python -m tests.compatibility.sample NEW_FOLDER /srv/notes

The second folder is made and ingested. Its path is stored, so give one that says nothing about your machine.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from memory_rag import Agent, Media, Memory, Origin, ToolCall
from memory_rag.answer.turn import quoted_turn
from memory_rag.ingest import documents
from memory_rag.memory import backend_of
from memory_rag.people import sessions
from memory_rag.testing import ScriptedModel

FILES = {
    "hours.md": "# Hours\n\nThe shop closes at 17.\n\n# Größe\n\n茶壶 holds 1 litre.\n",
    "parts.csv": "Part,Price\nLid,12\nFilter,4\n",
    "photo.png": "not read",
}
LONG = "".join(f"Parcel p{number}x has left.{' ' * 2_000}\n" for number in range(60))
"""It is stored in pieces."""
UPLOAD = b"Eli waters the ferns.\r\n"
FORGOTTEN = {"role": "user", "content": "I owe Omar money.", "time": "2024-02-03T10:00:00+00:00", "id": "m-gone"}


def write_files(folder):
    folder.mkdir(exist_ok=True)
    for name, text in FILES.items():
        (folder / name).write_text(text, encoding="utf-8")


def fill(memory, folder):
    write_files(folder)
    memory.ingest(folder, metadata={"team": "ops"})
    memory.add("Omar's gate code is 5521.", source="gate", user="omar", time="2024-01-02")
    chat = memory.conversation("support", user="dana")
    content = ["I keep bees.", Media(media_type="image/png", data=b"\x89PNG")]
    said = chat.add("user", content, name="Dana", time="2023-05-08T10:00+02:00", metadata={"channel": "web"})
    chat.add("assistant", tool_calls=[ToolCall(id="c1", name="hives", arguments="{}")])
    chat.add("tool", "3", tool_call_id="c1")
    model = ScriptedModel("At 17 [1].", "Dana is a beekeeper.")
    agent = Agent("any", client=model.client, memory=memory, conversation=chat)
    assert agent.run("When does the shop close?").citations
    agent.summarise()
    memory.conversation("quiet", remember_exchange=False).add("user", "Off the record.")
    origin = Origin(session="support", message=said.id)
    memory.remember("Dana keeps bees.", user="dana", topics=["hobby"], origin=origin)
    memory.remember("Dana lives in Lyon.", user="dana", key="home", time="2020-01-01")
    memory.remember("Dana lives in Porto.", user="dana", key="home", time="2024-01-01")


def keep_for_the_page(memory):
    """An upload's original, a quoted answer and a title."""
    backend, chat = backend_of(memory), memory.conversation("rota", user="eli")
    documents.upload(backend.writer, backend.reader, {"user": "eli"}, UPLOAD, "rota.txt", None, None)
    quoted_turn(backend, chat, "Who waters the ferns?", user="eli", groups=[], max_tokens=500)
    sessions.set_title(backend.store, "eli", "rota", "Plants")


def outlast_a_file(memory):
    """An answer whose file a sync has removed."""
    with tempfile.TemporaryDirectory() as folder:
        (bins := Path(folder, "bins.txt")).write_text("The bins go out on Fridays.")
        Path(folder, "mop.txt").write_text("The mop is in the shed.")
        memory.ingest(folder, name="chores", user="eli")
        chat = memory.conversation("bins", user="eli")
        quoted_turn(backend_of(memory), chat, "When do the bins go out?", user="eli", groups=[], max_tokens=500)
        bins.unlink()
        memory.ingest(folder, name="chores", user="eli")


def main(target, notes):
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as store:
        with Memory(store) as memory:
            fill(memory, notes)
            memory.remember("Deploy on Mondays.", group="ops", pinned=True, expires="2999-01-01")
            memory.add(LONG, source="log", group="ops")
            keep_for_the_page(memory)
            outlast_a_file(memory)
            memory.conversation("gone", user="dana").extend([FORGOTTEN])
            memory.forget(user="dana", session="gone")
            memory.profile(user="dana")  # So that her sentences are scored.
            memory.doctor(repair=True)  # So that every index is written.
            memory.export(target / "export.jsonl")
            for name in ("conversation.json", "conversation.yaml"):
                memory.conversation("support", user="dana").save(target / name)
        with tarfile.open(target / "store.tar.xz", "w:xz") as archive:
            archive.add(store, "store", filter=lambda file: None if file.name.endswith((".lock", ".queue")) else file)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
