"""Looking for keys in the parts of a file that its text leaves out: comments, mail headers, hidden sheets."""

import io
import zipfile
import zlib

from memory_rag.checks import MAX_FILE_BYTES
from memory_rag.text import secrets


def may_hold_secrets(data: bytes, *, is_nested: bool = False) -> bool:
    """An archive that cannot be looked through may. Of a PDF or another binary file, only the text can be screened."""
    if not data.startswith(b"PK\x03\x04"):
        is_binary = data.startswith(b"%PDF") or b"\0" in data[:4096]
        return not is_binary and bool(secrets.spans(data.decode("latin-1")))
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            if sum(entry.file_size for entry in entries) > MAX_FILE_BYTES // (100 if is_nested else 1):
                return True
            return any(_member_may(archive, entry, is_nested) for entry in entries)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError, ValueError):
        return True


def _member_may(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, is_nested: bool) -> bool:
    with archive.open(entry) as file:
        data, name = file.read(entry.file_size), entry.filename.rpartition("/")[2]
    if secrets.is_secret_name(name) or secrets.is_secret_content(data, name):
        return True
    # A slide may hold a workbook for its chart. Deeper archives are not opened.
    return (is_nested and data.startswith(b"PK\x03\x04")) or may_hold_secrets(data, is_nested=True)
