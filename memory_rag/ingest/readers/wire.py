"""What passes between the two processes. It is JSON, never pickle: the child handles files from anywhere."""

import json
from dataclasses import astuple
from typing import IO

from memory_rag.text.layout import Document, Layout, Section, Table, UnreadableError


def send(pipe: IO[bytes], frame: bytes) -> None:
    pipe.write(len(frame).to_bytes(4))
    pipe.write(frame)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    return _exactly(pipe, int.from_bytes(_exactly(pipe, 4)))


def request(name: str, encoding: str | None, seconds: float) -> bytes:
    return json.dumps([name, encoding, seconds]).encode()


def reply(result: Document | UnreadableError) -> bytes:
    if isinstance(result, UnreadableError):
        return json.dumps({"reason": result.reason, "detail": result.detail}).encode()
    return json.dumps({"text": result.text, "layout": astuple(result.layout)}, ensure_ascii=False).encode()


def document(frame: bytes) -> Document:
    """The document in a reply. Raises the error in it, if that is what it holds."""
    fields = json.loads(frame)
    if "reason" in fields:
        raise UnreadableError(fields["reason"], fields["detail"])
    sections, tables, has_lines = fields["layout"]
    layout = Layout(tuple(Section(*row) for row in sections), tuple(Table(*row) for row in tables), has_lines)
    return Document(fields["text"], layout)


def _exactly(pipe: IO[bytes], size: int) -> bytes:
    data = pipe.read(size)
    if len(data) < size:
        raise EOFError
    return data
