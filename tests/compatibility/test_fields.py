"""Today's code writes each field as the last release did. Renaming an attribute must not change a format."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from memory_rag import Conversation
from tests.compatibility import sample

RELEASED = Path(__file__).parent / "formats" / "1"
JSON_COLUMNS = (
    "parts.metadata",
    "parts.payload",
    "passages.place",
    "roots.settings",
    "files.state",
    "embedders.recipe",
)


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("today")
    sample.main(scratch / "written", scratch / "notes")
    return scratch / "written"


def fields(value, path):
    """The path of each value in JSON data, with its type."""
    if isinstance(value, dict):
        return {field for key, item in value.items() for field in fields(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {field for item in value for field in fields(item, f"{path}[]")} | {f"{path}: list"}
    return {f"{path}: {type(value).__name__}"}


def export_fields(folder):
    records = map(json.loads, (folder / "export.jsonl").read_text().splitlines())
    return {field for record in records for field in fields(record, record["type"])}


def ledger_fields(folder, scratch):
    with tarfile.open(folder / "store.tar.xz") as archive:
        (scratch / "ledger").write_bytes(archive.extractfile("store/ledger.sqlite3").read())
    with closing(sqlite3.connect(scratch / "ledger")) as ledger:
        return {
            field
            for column in JSON_COLUMNS
            for (text,) in ledger.execute(f"SELECT {column} FROM {column.partition('.')[0]}")
            for field in fields(json.loads(text), column)
        }


def test_an_export_keeps_its_released_fields(today):
    assert "file.file.signature: str" in export_fields(RELEASED)
    assert export_fields(RELEASED) - export_fields(today) == set()


def test_the_ledger_keeps_its_released_fields(today, tmp_path):
    released = ledger_fields(RELEASED, tmp_path)
    assert "parts.payload.origin.session: str" in released
    assert released - ledger_fields(today, tmp_path) == set()


def test_a_released_conversation_is_saved_again_as_it_was():
    chat = Conversation()
    chat.load(RELEASED / "conversation.json")
    assert chat.dump() == json.loads((RELEASED / "conversation.json").read_text())
