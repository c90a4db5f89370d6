"""E-mail: who wrote what when, the body, and the attachments that can be read."""

import contextlib
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from email import message_from_bytes
from email.errors import HeaderParseError
from email.header import Header, decode_header
from email.message import Message
from email.utils import parsedate_to_datetime

from memory_rag.checks import checked_time, storable
from memory_rag.ingest.readers.archive import Convert
from memory_rag.ingest.readers.builder import Builder
from memory_rag.ingest.readers.formats import MAILBOX_BREAK, Format, extension_of, is_picture, refusal_of
from memory_rag.ingest.readers.limits import MAX_PARTS, check_limit
from memory_rag.ingest.readers.outlook import outlook_message
from memory_rag.ingest.readers.plain import decode, plain_text
from memory_rag.ingest.readers.reading import Reading
from memory_rag.ingest.readers.webpage import read_html
from memory_rag.text.layout import MAX_TITLE_CHARS, Document, UnreadableError, shortened

_HEADERS = ("Subject", "From", "To", "Cc", "Date")
_MAX_HEADER_CHARS = 2_000
# Mail that is labelled with the first is commonly written in the second, which extends it.
_SUPERSETS = {"iso-8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932", "euc-kr": "cp949"}
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_SIGNATURES = ("p7s", "asc", "sig")
_QUOTED_FROM = re.compile(rb"^>(>*From )", re.M)


def read_mail(kind: Format, data: bytes, reading: Reading, convert: Convert) -> Document:
    """A message, or a mailbox of many, which is dated by its latest. `convert` reads an attachment."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf")):
        data = decode(data).encode()
    mail = _Mail(reading.encoding, convert)
    if kind == "mailbox":
        return mail.builder.document(mail.write_mailbox(data, reading))
    # The default policy is forgiving and quick; the modern one raises on malformed addresses.
    message = outlook_message(data) if kind == "outlook" else message_from_bytes(data.lstrip())
    if not message.keys():
        return Document(plain_text(data, reading.encoding))
    return mail.builder.document(mail.write(message, reading))


class _Mail:
    def __init__(self, encoding: str | None, convert: Convert) -> None:
        self.builder = Builder()
        self._encoding = encoding
        self._convert = convert

    def write_mailbox(self, data: bytes, reading: Reading) -> datetime | None:
        before, *messages = MAILBOX_BREAK.split(data, MAX_PARTS + 1)
        if before.strip() or not messages:
            raise UnreadableError(
                "damaged", 'The file does not start with "From ", as a mailbox does. Export it again.'
            )
        check_limit(len(messages), MAX_PARTS, "messages")
        times = []
        for number, message in enumerate(messages, 1):
            try:
                times.append(self.write(message_from_bytes(_QUOTED_FROM.sub(rb"\1", message)), reading))
            except UnreadableError as error:
                self.builder.leave_out(f"Message {number}", error)
        return max(filter(None, times), default=None)

    def write(self, message: Message, reading: Reading) -> datetime | None:
        """Returns the message's date."""
        if message.get_content_type() in _ENCRYPTED and message.get_param("smime-type") != "signed-data":
            raise UnreadableError("encrypted", "The message is encrypted. Save a decrypted copy.")
        headers = {name: self._header(message.get(name, "")) for name in _HEADERS}
        time = _date(headers["Date"])
        self.builder.restart(time=time)
        self.builder.enter(1, headers["Subject"])
        self.builder.lines(f"{name}: {value}" for name, value in headers.items() if value)
        parts = list(_parts(message))
        check_limit(len(parts), MAX_PARTS, "parts")
        for part in sorted(parts, key=lambda part: not _is_body(part)):
            name = self._header(part.get_filename() or "")
            name = name or "attachment" + (mimetypes.guess_extension(part.get_content_type()) or ".bin")
            try:
                if _is_body(part):
                    self.builder.embed(self._body(part), shortened(headers["Subject"], MAX_TITLE_CHARS))
                elif part.is_multipart():
                    self.write(_children(part)[0], reading.deeper())
                elif not _is_decoration(part, name):
                    self.builder.attach(f"Attachment: {name}", self._attachment(part, name, reading), time)
            except UnreadableError as error:  # One bad part does not cost the message.
                self.builder.leave_out("The body" if _is_body(part) else name, error)
        return time

    def _body(self, part: Message) -> Document:
        data = _content(part)
        if part.get_content_subtype() == "html":
            return read_html(decode(data, _charset(part) or self._encoding))
        text = plain_text(data, _charset(part) or self._encoding)
        if str(part.get_param("format")).lower() == "flowed":
            text = text.replace(" \n", "" if str(part.get_param("delsp")).lower() == "yes" else " ")
        return Document(text.strip())

    def _attachment(self, part: Message, name: str, reading: Reading) -> Document:
        if refusal := refusal_of(name, ocr=reading.ocr):
            raise refusal
        return self._convert(_content(part), name, replace(reading.deeper(), encoding=_charset(part) or self._encoding))

    def _header(self, value: str | Header) -> str:
        """A header's text, whether it comes in encoded words or in raw bytes."""
        try:
            pieces = decode_header(value[: 10 * _MAX_HEADER_CHARS] if isinstance(value, str) else value)
            text = "".join(self._piece(piece, label) for piece, label in pieces)
        except (HeaderParseError, UnreadableError):
            text = str(value)
        return shortened(storable(text), _MAX_HEADER_CHARS)

    def _piece(self, piece: bytes | str, label: str | None) -> str:
        return piece if isinstance(piece, str) else decode(piece, _codec(label, piece) or self._encoding)


def _date(header: str) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError):
        return checked_time(parsedate_to_datetime(header))
    return None


def _is_decoration(part: Message, name: str) -> bool:
    """Logos, signatures, and the styles and fonts of a saved web page: nobody would miss their text."""
    if part.get_content_disposition() != "attachment" and is_picture(name):
        return True
    is_unnamed = not part.get_filename() and bool(refusal_of(name, ocr=True) or name.endswith(".css"))
    return (is_unnamed and part.get_content_disposition() != "attachment") or extension_of(name) in _SIGNATURES


def _parts(message: Message) -> Iterator[Message]:
    """The leaves and attached messages, with one of each set of alternatives."""
    if message.get_content_maintype() != "multipart" or not message.is_multipart():
        yield message
        return
    children = _children(message)
    if message.get_content_subtype() == "alternative":
        # The last is the richest; the plain one is often just "view this in your browser".
        shown = [child for child in children if child.is_multipart() or (_is_body(child) and _content(child).strip())]
        children = shown[-1:]
    for child in children:
        yield from _parts(child)


def _children(message: Message) -> list[Message]:
    return [child for child in message.get_payload() if isinstance(child, Message)]


def _is_body(part: Message) -> bool:
    unsplit = part.get_content_maintype() == "multipart"  # Its boundary is missing.
    is_text = unsplit or part.get_content_type() in ("text/plain", "text/html")
    return is_text and not part.get_filename() and part.get_content_disposition() != "attachment"


def _content(part: Message) -> bytes:
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _charset(part: Message) -> str | None:
    return _codec(part.get_content_charset(), _content(part))


def _codec(label: str | None, data: bytes) -> str | None:
    """The encoding that a label names, if it is true of the data. Mail programs often get it wrong."""
    name = _SUPERSETS.get(label or "", label or "")
    with contextlib.suppress(LookupError, ValueError):
        data.decode(name)
        return name
    return None
