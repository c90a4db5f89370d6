"""An Outlook .msg file as an ordinary mail. By [MS-OXMSG], each property is a stream named by its number."""

import codecs
import io
import struct
from datetime import UTC, datetime, timedelta
from email.message import Message
from email.mime.application import MIMEApplication
from email.mime.message import MIMEMessage
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import format_datetime

import olefile

from memory_rag.ingest.readers.plain import decode
from memory_rag.text.layout import UnreadableError

_CLASS, _SUBJECT, _BODY, _HTML, _RTF = 0x001A, 0x0037, 0x1000, 0x1013, 0x1009
_SENT, _DELIVERED, _CREATED, _CODE_PAGE, _HTML_CODE_PAGE = 0x0039, 0x0E06, 0x3007, 0x3FFD, 0x3FDE
_SENDER_NAME, _SENDER_ADDRESSES = 0x0C1A, (0x5D01, 0x0C1F)
_RECIPIENT_TYPE, _RECIPIENT_NAME, _RECIPIENT_ADDRESSES = 0x0C15, 0x3001, (0x39FE, 0x3003)
_SHOWN_TO, _SHOWN_CC = 0x0E04, 0x0E03
_DATA, _FILE_NAMES, _CONTENT_ID = 0x3701, (0x3707, 0x3704, 0x3001), 0x3712
_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)


def outlook_message(data: bytes) -> Message:
    with olefile.OleFileIO(io.BytesIO(data), raise_defects=olefile.DEFECT_INCORRECT) as file:
        if not file.exists("__properties_version1.0"):
            raise UnreadableError("damaged", "The content is not that of an Outlook message. Save it again.")
        return _message(_Item(file, "", 32))


class _Item:
    """A message, recipient or attachment. Its numbers and times are in one stream, after `header` bytes."""

    def __init__(self, file: "olefile.OleFileIO[str]", path: str, header: int, encoding: str | None = None) -> None:
        self.file, self.path = file, path
        table = self._stream("__properties_version1.0")[header:]
        entries = struct.iter_unpack("<HH4xQ", table[: len(table) // 16 * 16])
        self.numbers = {key: value & 0xFFFFFFFF if kind == 3 else value for kind, key, value in entries}
        self.encoding = _encoding(self.numbers.get(_CODE_PAGE)) or encoding

    def data(self, key: int) -> bytes:
        return self._stream(f"__substg1.0_{key:04X}0102")

    def text(self, *keys: int) -> str:
        """The first of these properties that has a value."""
        for key in keys:
            if wide := self._stream(f"__substg1.0_{key:04X}001F"):
                return wide.decode("utf-16-le", "replace").rstrip("\0")
            if narrow := self._stream(f"__substg1.0_{key:04X}001E").rstrip(b"\0"):
                return decode(narrow, self.encoding)
        return ""

    def children(self, kind: str) -> list["_Item"]:
        folders = ("/".join(path) for path in self.file.listdir(streams=False, storages=True))
        mine = (path for path in folders if path[:-8] == f"{self.path}__{kind}_version1.0_#")
        return [_Item(self.file, f"{path}/", 8, self.encoding) for path in sorted(mine)]

    def _stream(self, name: str) -> bytes:
        return self.file.openstream(self.path + name).read() if self.file.exists(self.path + name) else b""


def _message(item: _Item) -> Message:
    attachments = item.children("attach")
    is_protected = any(one.text(*_FILE_NAMES).lower().endswith(".rpmsg") for one in attachments)
    is_encrypted = is_protected or item.text(_CLASS).lower() == "ipm.note.smime"
    mail = MIMEMultipart("encrypted" if is_encrypted else "mixed")
    mail["Subject"] = item.text(_SUBJECT)
    mail["From"] = _person(item.text(_SENDER_NAME), item.text(*_SENDER_ADDRESSES))
    recipients = item.children("recip")
    for header, kind, shown in (("To", 1, _SHOWN_TO), ("Cc", 2, _SHOWN_CC)):
        people = (one for one in recipients if one.numbers.get(_RECIPIENT_TYPE) == kind)
        listed = ", ".join(_person(one.text(_RECIPIENT_NAME), one.text(*_RECIPIENT_ADDRESSES)) for one in people)
        mail[header] = listed or item.text(shown)
    if ticks := next(filter(None, map(item.numbers.get, (_SENT, _DELIVERED, _CREATED))), None):
        mail["Date"] = format_datetime(_EPOCH + timedelta(microseconds=ticks // 10))
    for part in (_body(item), *map(_attachment, attachments)):
        mail.attach(part)
    return mail


def _body(item: _Item) -> Message:
    html = item.data(_HTML)
    if page := decode(html, _encoding(item.numbers.get(_HTML_CODE_PAGE))) if html else item.text(_HTML):
        return MIMEText(page, "html", "utf-8")
    if not (text := item.text(_BODY)) and item.data(_RTF):
        return _file("body in Outlook's own format.lzfu", item.data(_RTF), "attachment")  # So that it is reported.
    return MIMEText(text, "plain", "utf-8")


def _attachment(item: _Item) -> Message:
    inner = f"{item.path}__substg1.0_{_DATA:04X}000D/"
    if item.file.exists(f"{inner}__properties_version1.0"):
        return MIMEMessage(_message(_Item(item.file, inner, 24, item.encoding)))
    name = item.text(*_FILE_NAMES) or "attachment"
    # The whole of a signed message is in this attachment, as MIME.
    name = "signed message.eml" if name.lower() == "smime.p7m" else name
    return _file(name, item.data(_DATA), "inline" if item.text(_CONTENT_ID) else "attachment")


def _file(name: str, data: bytes, disposition: str) -> Message:
    part = MIMEApplication(data)
    part.add_header("Content-Disposition", disposition, filename=name)
    return part


def _person(name: str, address: str) -> str:
    """Within Exchange an address is a directory path, which tells a reader nothing."""
    return f"{name} <{address}>".strip() if "@" in address and address != name else name


def _encoding(code_page: int | None) -> str | None:
    try:
        return codecs.lookup(f"cp{code_page}").name
    except LookupError:
        return None
