"""Files to text, with the headings, pages, slides and sheets that citations need."""

from memory_rag.ingest.readers.formats import supported
from memory_rag.ingest.readers.reader import Reader

VERSION = 1
"""Raised whenever a reader's output changes, so that files are read again."""

__all__ = ["VERSION", "Reader", "supported"]
