"""Files that hold other files, messages or times: zip, mbox, Outlook and subtitles."""

import io
import mailbox
import struct
import zipfile
from datetime import UTC, datetime

import docx
import pytest

from tests.ingest.readers.conftest import as_bytes
from tests.ingest.readers.test_mail import message

END, FREE = 0xFFFFFFFE, 0xFFFFFFFF


def compound_file(tree):
    """An OLE file of nested dicts of bytes. It is small enough for each table to fit into a few sectors."""
    entries, small, small_table = [], bytearray(), []

    def add(name, content):
        entries.append(entry := {"name": name, "next": FREE, "child": FREE, "start": END, "size": 0, "type": 1})
        number = len(entries) - 1
        if isinstance(content, dict):
            for child in reversed([add(*pair) for pair in content.items()]):
                entries[child]["next"], entry["child"] = entry["child"], child
        else:
            first, count = len(small_table), -(-len(content) // 64)
            entry |= {"type": 2, "start": first, "size": len(content)}
            small.extend(content.ljust(64 * count, b"\0"))
            small_table.extend([*range(first + 1, first + count), END])
        return number

    add("Root Entry", tree)
    entries[0] |= {"type": 5, "start": 1, "size": len(small)}
    listing = b"".join(
        struct.pack(
            "<64sHBBIII36xIQ",
            e["name"].encode("utf-16-le"), 2 * len(e["name"]) + 2, e["type"],
            1, FREE, e["next"], e["child"], e["start"], e["size"],
        )
        for e in entries
    )  # fmt: skip
    table, body, starts = [0xFFFFFFFD], b"", []
    for stream in (bytes(small), struct.pack(f"<{len(small_table)}I", *small_table), listing):
        count = -(-len(stream) // 512)
        starts.append((len(table), count))
        table += [*range(len(table) + 1, len(table) + count), END]
        body += stream.ljust(512 * count, b"\0")
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9I", 0x3E, 3, 0xFFFE, 9, 6, 1, starts[2][0], 0, 4096, *starts[1], END, 0, 0
    )
    return header.ljust(512, b"\xff") + struct.pack(f"<{len(table)}I", *table).ljust(512, b"\xff") + body


def item(header, numbers=(), **texts):
    """Keywords such as x0037 are the numbers of properties."""
    table = bytes(header) + b"".join(struct.pack("<HH4xQ", *number) for number in numbers)
    return {"__properties_version1.0": table} | {
        f"__substg1.0_{key[1:]}{'0102' if isinstance(text, bytes) else '001F'}": text
        if isinstance(text, bytes)
        else text.encode("utf-16-le")
        for key, text in texts.items()
    }


def outlook_file(kind="IPM.Note"):
    sent = (datetime(2019, 3, 5, 8, 30, tzinfo=UTC) - datetime(1601, 1, 1, tzinfo=UTC)).total_seconds()
    mail = item(
        32,
        [(0x40, 0x39, int(sent) * 10**7)],
        x001A=kind,
        x0037="Größe",
        x1000="It ships on Friday.",
        x0C1A="Zoë",
        x0C1F="zoe@example.com",
    )
    mail["__recip_version1.0_#00000000"] = item(8, [(3, 0x0C15, 1)], x3001="Bo", x3003="bo@example.com")
    mail["__attach_version1.0_#00000000"] = item(8, x3707="prices.csv", x3701=b"Name,Price\nAster,40")
    mail["__attach_version1.0_#00000001"] = item(8, x3707="plan.dwg", x3701=b"AC1027")
    earlier = item(24, x0037="Order", x1013=b"<p>Is it in <b>stock</b>?")
    mail["__attach_version1.0_#00000002"] = item(8) | {"__substg1.0_3701000D": earlier}
    return compound_file(mail)


def test_an_outlook_message_is_read_like_any_mail(read, place):
    document = read(outlook_file(), "a.msg")
    assert document.text.startswith(
        "Subject: Größe\nFrom: Zoë <zoe@example.com>\nTo: Bo <bo@example.com>\n"
        "Date: Tue, 05 Mar 2019 08:30:00 +0000\n\nIt ships on Friday."
    )
    assert document.time == datetime(2019, 3, 5, 8, 30, tzinfo=UTC)
    assert place(document, "Name: Aster | Price: 40").heading == "Attachment: prices.csv"
    assert place(document, "Is it in stock?").heading == "Order"
    assert [omission.split()[0] for omission in document.omissions] == ["plan.dwg"]


def test_each_message_of_a_mailbox_has_its_subject_and_date(read, place, tmp_path):
    box = mailbox.mbox(tmp_path / "a.mbox")
    first = message("Boiler", "It is serviced.\nFrom Friday it runs again.")
    first.replace_header("Date", "Tue, 05 Mar 2019 09:30:00 +0100")
    for mail in (
        first,
        "Subject: Pay\nContent-Type: multipart/encrypted; boundary=b\n\n--b--",
        message("Roof", "It leaks."),
    ):
        box.add(mail)
    box.close()
    document = read((tmp_path / "a.mbox").read_bytes(), "a.mbox")
    boiler, roof = place(document, "\nFrom Friday"), place(document, "leaks")
    assert (boiler.heading, boiler.time.year, roof.heading, roof.time) == ("Boiler", 2019, "Roof", document.time)
    assert document.omissions[0].startswith("Message 2 is not read (encrypted)")


def test_an_archive_gives_each_file_under_its_path_and_reports_the_rest(read, zipped, place):
    word = docx.Document()
    word.add_heading("Care", 1)
    word.add_paragraph("Rinse it.")
    inner = zipped({"prices.csv": "Name,Price\nAster,40"})
    files = {"a/guide.docx": as_bytes(word), "more.zip": inner, "bad.pdf": "junk", "run.exe": "MZ", ".env": "KEY=1"}
    document = read(zipped(files), "a.zip")
    assert place(document, "Rinse it.").heading == "a/guide.docx > Care"
    assert place(document, "Price: 40").heading == "more.zip > prices.csv"
    assert [omission.partition(":")[0] for omission in document.omissions] == [
        "bad.pdf is not read (damaged)",
        "run.exe is not read (unsupported)",
    ]
    assert "KEY" not in document.text


def test_archives_nested_too_deeply_are_reported(read, zipped):
    data = zipped({"core.txt": "Core"})
    for _ in range(12):
        data = zipped({"note.txt": "Shell", "z.zip": data})
    document = read(data, "a.zip")
    assert (document.text.count("Shell"), "Core" in document.text, "10 levels" in document.omissions[0]) == (
        10,
        False,
        True,
    )


def patched_archive(offset, value):
    """An archive of one file, with other bytes at `offset` of that file's entry in the directory."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "Words.")
    data = buffer.getvalue()
    at = data.index(b"PK\x01\x02") + offset
    return data[:at] + value + data[at + len(value) :]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("locked.zip", patched_archive(8, b"\x01"), "encrypted"),
        ("bomb.zip", patched_archive(24, struct.pack("<I", 2**31)), "too_large"),
        ("cut.zip", patched_archive(0, b"")[:40], "damaged"),
        ("junk.zip", b"Not found", "damaged"),
        ("locked.msg", outlook_file("IPM.Note.SMIME"), "encrypted"),
        ("cut.msg", outlook_file()[:1500], "damaged"),
        ("junk.msg", b"Not found", "damaged"),
        ("junk.mbox", b"Not found", "damaged"),
        ("many.mbox", b"From a Tue Mar  5 09:30:00 2019\nTo: b\n\n" * 50_001, "too_large"),
        ("junk.srt", b"Not found", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_reason(refusal, name, content, reason):
    assert refusal(content, name).reason == reason


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.srt",
            "1\r\n00:00:01,000 --> 00:00:03,000\r\nAnn: The <i>kettle</i>\r\nboils at\r\n\r\n"
            "2\r\n00:00:03,000 --> 00:00:05,500\r\n100\r\n\r\n3\r\n01:02:03,000 --> 01:02:07,000\r\nTea & cake.\r\n",
        ),
        (
            "a.vtt",
            "WEBVTT\n\nNOTE unseen\n\nintro\n00:01.000 --> 00:03.000 align:start\n<v Ann>The kettle\nboils at\n\n"
            "00:03.000 --> 00:05.500\nboils at\n<00:04.000><c>100</c>\n\nNOTE unseen\n\nend\n"
            "01:02:03.000 --> 01:02:07.000\nTea &amp; cake.",
        ),
    ],
    ids=["srt", "vtt"],
)
def test_subtitles_are_running_text_under_their_times(read, name, content):
    document = read(content, name)
    assert document.text == "Ann: The kettle boils at 100\n\nTea & cake."
    assert [section.heading for section in document.layout.sections] == ["00:00:01-00:00:05", "01:02:03-01:02:07"]
