import io
import zipfile

import pytest

from memory_rag.ingest.readers import Reader
from memory_rag.text.layout import UnreadableError


@pytest.fixture(scope="session")
def read():
    """Reads bytes, a string, or anything that can save itself, such as a workbook."""
    with Reader() as reader:
        yield lambda content, name, **options: reader.read(as_bytes(content), name, **options)


@pytest.fixture
def refusal(read):
    def refusal(content, name):
        with pytest.raises(UnreadableError) as caught:
            read(content, name)
        return caught.value

    return refusal


@pytest.fixture
def place():
    """The section of a document in which a phrase lies."""

    def place(document, phrase):
        return [section for section in document.layout.sections if section.start <= document.text.index(phrase)][-1]

    return place


@pytest.fixture
def zipped():
    """A zip file of `base`'s parts and `parts`, whose values are content or functions of the old content."""

    def zipped(parts, base=None):
        old = {}
        if base is not None:
            with zipfile.ZipFile(io.BytesIO(as_bytes(base))) as archive:
                old = {name: archive.read(name) for name in archive.namelist()}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, part in (old | parts).items():
                archive.writestr(name, part(old[name].decode()) if callable(part) else part)
        return buffer.getvalue()

    return zipped


def as_bytes(content):
    if hasattr(content, "save"):
        content.save(buffer := io.BytesIO())
        return buffer.getvalue()
    return content.encode() if isinstance(content, str) else bytes(content)
