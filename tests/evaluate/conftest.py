import json
import os
import re
import zlib
from pathlib import Path

import numpy as np
import pytest

from memory_rag.cli import main
from memory_rag.evaluate import Config, evaluate, load

ROOT = Path(__file__).parents[2]


class Words:
    """A quick embedder that records what it is asked, and can be told to fail."""

    name = "words"

    def __init__(self, size=64, fail_on=None):
        self.size, self.fail_on, self.documents, self.queries = size, fail_on, [], []

    def embed_documents(self, texts):
        if self.fail_on and any(self.fail_on in text for text in texts):
            raise ConnectionError("the server went away")
        self.documents += texts
        return [self._vector(text) for text in texts]

    def embed_query(self, text):
        self.queries.append(text)
        return self._vector(text)

    def _vector(self, text):
        slots = [zlib.crc32(word.encode()) % self.size for word in re.findall(r"\w+", text.lower())]
        return np.bincount(slots, minlength=self.size) + 0.01


@pytest.fixture
def words():
    return Words


@pytest.fixture(autouse=True)
def _private_cache(tmp_path, monkeypatch):
    from huggingface_hub.constants import HF_HOME

    monkeypatch.setenv("HF_HOME", os.fspath(HF_HOME))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache" / "memory_rag" / "eval"


@pytest.fixture
def shop(folder):
    """Three short documents."""
    (folder / "hours.md").write_text("The shop opens at nine. It closes at five on Fridays.")
    (folder / "returns.md").write_text("The refund window is 30 days. Postage isn't refunded.")
    (folder / "staff").mkdir()
    (folder / "staff" / "café.md").write_text("Zoë runs the café upstairs. It closes at five on Fridays.", "utf-8")
    return folder


@pytest.fixture
def write(tmp_path):
    """Writes text as it is, a list as JSONL, and anything else as JSON."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list) and name.endswith(".jsonl"):
            content = "".join(json.dumps(item) + "\n" for item in content)
        elif not isinstance(content, str | bytes):
            content = json.dumps(content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def questions(write):
    return write(
        "questions.csv",
        "question,source,phrase,answer,category\n"
        "How long is the refund window?,returns.md,30 days,30 days,money\n"
        "When does the shop open?,hours.md,opens at nine,at nine,hours\n"
        "Who makes espresso?,café.md,Zoë runs the café,Zoë,staff\n",
    )


@pytest.fixture
def dataset(shop, questions):
    return load(shop, questions=questions)


@pytest.fixture
def by_keyword():
    """The result of a data set without an embedder."""

    def run(dataset, *metrics, passage_size=None, **options):
        configs = [Config(embedder=None, passage_size=passage_size)]
        return evaluate(dataset, configs=configs, metrics=metrics or None, **options).results[0]

    return run


@pytest.fixture
def command(capsys):
    """Runs `memory-rag`, and gives its exit status, stdout and stderr."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def sample():
    return ROOT / "knowledge_base", ROOT / "benchmarks" / "knowledge_base_questions.csv"
