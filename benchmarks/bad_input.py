"""Shows that input past a limit is refused quickly, and that below the limits cost grows in step with size.

Run `python -m benchmarks.bad_input [WORD]` on Linux; a word picks the cases that have it in their name.
Each case runs in a fresh process under a cap on memory and time. Exits with 1 if any case fails.
"""

import argparse
import io
import json
import multiprocessing
import resource
import signal
import struct
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from memory_rag import checks
from memory_rag.errors import InputError
from memory_rag.ingest.readers import Reader, limits
from memory_rag.ingest.readers.formats import has_ocr
from memory_rag.text.layout import UnreadableError

if TYPE_CHECKING:
    from memory_rag import Memory

MEMORY_CAP = 3_000_000_000
TIME_CAP = 120
QUICK_SECONDS = 5
MAX_GROWTH = 20  # For ten times the input. Quadratic cost would give 100.

SAMPLES = Path(__file__).parents[1] / "knowledge_base"
Result = TypeVar("Result")


def repacked(sample: str, part: str, before: bytes, pieces: Iterable[bytes]) -> bytes:
    """A sample Office file with `pieces` put into one of its parts."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(SAMPLES / sample) as old, zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            head, mark, tail = old.read(name).partition(before)
            with new.open(name, "w") as file:
                file.writelines([head, *(pieces if name == part else ()), mark, tail])
    return buffer.getvalue()


def word_file(pieces: Iterable[bytes]) -> bytes:
    return repacked("warranty.docx", "word/document.xml", b"<w:sectPr", pieces)


def pdf(pages: int, shown: bytes = b"(The kettle boils in four minutes.) ' " * 40, size: float = 9) -> bytes:
    content = b"BT /F %.1f Tf 12 TL 20 700 Td %s ET" % (size, shown)
    page = b"<</Type/Page/Parent 2 0 R/Contents 3 0 R/Resources<</Font<</F 4 0 R>>>>>>"
    kids = b" ".join(b"%d 0 R" % (5 + number) for number in range(pages))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/MediaBox[0 0 600 800]/Count %d/Kids[%s]>>" % (pages, kids),
        b"<</Length %d>> stream\n%s\nendstream" % (len(content), content),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        *[page] * pages,
    ]
    body = b"".join(b"%d 0 obj %s endobj\n" % item for item in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer <</Root 1 0 R>>"


def archive(files: Iterable[tuple[str, Iterable[bytes]]]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, pieces in files:
            with packed.open(name, "w") as file:
                file.writelines(pieces)
    return buffer.getvalue()


def mailbox(messages: int) -> bytes:
    return b"From ann Tue Mar  5 09:30:00 2019\nSubject: Kettle\n\nThe kettle boils.\n\n" * messages


def picture(side: int) -> bytes:
    """The start of a BMP file, which is all that is read of one so large."""
    return b"BM" + struct.pack("<I4xIIiiHH24x", 0, 54, 40, side, side, 1, 24)


PAST_A_LIMIT: dict[str, Callable[[], bytes]] = {
    "file size.txt": lambda: b"a" * (checks.MAX_FILE_BYTES + 1),
    "text length.txt": lambda: b"a" * (checks.MAX_DOCUMENT_CHARS + 1),
    "text length once labelled.csv": lambda: b",".join([b"label" * 20] * 50) + (b"\n" + b"1," * 50) * 100_000,
    "columns.csv": lambda: b"a," * 5_000_000,
    "unpacked size.docx": lambda: word_file([b" " * 1_000_000] * (limits.MAX_UNPACKED_BYTES // 1_000_000 + 1)),
    "nesting.docx": lambda: word_file([b"<w:sdt>" * 100_000, b"</w:sdt>" * 100_000]),
    "empty cells.xlsx": lambda: repacked(
        "shipping.xlsx", "xl/worksheets/sheet1.xml", b"</sheetData>", [b'<row><c r="XFD999999"><v>1</v></c></row>']
    ),
    "pages.pdf": lambda: pdf(limits.MAX_PAGES + 1),
    "nesting.html": lambda: b"<div>" * 1_000_000,
    "merged cells.html": lambda: b"<table>" + b"<tr><td colspan=1000 rowspan=1000>a<td>b" * 10_000,
    "nesting.ipynb": lambda: b"[" * 1_000_000,
    "nesting.eml": lambda: b"Content-Type: message/rfc822\n\n" * 100_000,
    "unpacked size.zip": lambda: archive((f"{n}.txt", [b" " * 1_000_000] * 101) for n in range(5)),
    "files.zip": lambda: archive((f"{n}.txt", []) for n in range(limits.MAX_PARTS + 1)),
    "messages.mbox": lambda: mailbox(limits.MAX_PARTS + 1),
    "text length.srt": lambda: b"1\n00:00:01,000 --> 00:00:02,000\n" + b"a" * checks.MAX_DOCUMENT_CHARS,
}
if has_ocr():
    PAST_A_LIMIT["pixels.bmp"] = lambda: picture(20_000)

# Each is read at scale 1, which is a large ordinary file, and at scale 10.
GROWING: dict[str, Callable[[int], bytes]] = {
    "one line.txt": lambda scale: b"word " * 100_000 * scale,
    "one line.md": lambda scale: b"| `a` " * 84_000 * scale,
    "one line.json": lambda scale: json.dumps([{"é": "thé"}] * 22_000 * scale, separators=(",", ":")).encode(),
    "nesting.json": lambda scale: b"[" * 500_000 * scale,
    "cp1251.txt": lambda scale: "Чайник закипает за четыре минуты.\n".encode("cp1251") * 15_000 * scale,
    "sections.md": lambda scale: b"# Title\n\nSome text.\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n" * 10_000 * scale,
    "sections.rst": lambda scale: b"Title\n=====\n\nSome text.\n\n" * 20_000 * scale,
    "rows.csv": lambda scale: b"Name,Price\n" + b'"Aster, small",40\n' * 28_000 * scale,
    "paragraphs.html": lambda scale: b"<p>The kettle <b>boils</b> in four minutes.</p>" * 10_000 * scale,
    "pages.pdf": lambda scale: pdf(200 * scale),
    "paragraphs.docx": lambda scale: word_file(
        [b"<w:p><w:r><w:t>The kettle boils.</w:t></w:r></w:p>"] * 10_000 * scale
    ),
    "rows.xlsx": lambda scale: repacked(
        "shipping.xlsx",
        "xl/worksheets/sheet1.xml",
        b"</sheetData>",
        [b"<row>" + b"<c><v>40</v></c>" * 10 + b"</row>"] * 10_000 * scale,
    ),
    "body.eml": lambda scale: b"Subject: Kettle\n\n" + b"The kettle boils.\n" * 28_000 * scale,
    "messages.mbox": lambda scale: mailbox(2_000 * scale),
    "files.zip": lambda scale: archive((f"{n}.txt", [b"The kettle boils."]) for n in range(1_000 * scale)),
    "cues.srt": lambda scale: b"1\n00:00:01,000 --> 00:00:02,000\nThe kettle boils.\n\n" * 10_000 * scale,
    "cells of one page.pdf": lambda scale: pdf(
        1,
        b" ".join(
            b"1 0 0 1 %d %.1f Tm (%d) Tj" % (20 + n % 10 * 50, 790 - n // 10 * 1.5, n) for n in range(500 * scale)
        ),
        1.2,
    ),
}

CALLS_PAST_A_LIMIT: dict[str, Callable[["Memory"], object]] = {
    "document length": lambda memory: memory.add("a" * (checks.MAX_DOCUMENT_CHARS + 1), source="note"),
    "message length": lambda memory: memory.conversation("chat").add("user", "a" * (checks.MAX_MESSAGE_CHARS + 1)),
    "query length": lambda memory: memory.search("a" * (checks.MAX_QUERY_CHARS + 1)),
    "fact length": lambda memory: memory.remember("a" * (checks.MAX_FACT_CHARS + 1)),
    "source name length": lambda memory: memory.add("text", source="a" * (checks.MAX_NAME_CHARS + 1)),
    "user name length": lambda memory: memory.search("text", user="a" * (checks.MAX_USER_CHARS + 1)),
    "metadata size": lambda memory: memory.add("text", source="note", metadata={"a": "a" * checks.MAX_METADATA_BYTES}),
    "metadata nesting": lambda memory: memory.add(
        "text", source="note", metadata=json.loads('{"a":' * 99 + "1" + "}" * 99)
    ),
}


@dataclass(frozen=True)
class Cost:
    outcome: str
    seconds: float
    """Processor time, the parser process included, so that a busy machine does not distort it."""
    megabytes: float
    """Peak resident memory of this process plus that of the parser process."""


def measured(work: Callable[[], object]) -> Cost:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    signal.alarm(TIME_CAP)
    start = time.process_time()
    try:
        work()
        outcome = "accepted"
    except UnreadableError as error:
        outcome = f"{error.reason}: {error}"
    except InputError as error:
        outcome = f"refused: {error}"
    own, child = resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = time.process_time() - start + child.ru_utime + child.ru_stime
    return Cost(outcome, seconds, (own.ru_maxrss + child.ru_maxrss) / 1000)


def write_case(path: Path, scale: int | None) -> None:
    path.write_bytes(PAST_A_LIMIT[path.name]() if scale is None else GROWING[path.name](scale))


def read_case(path: Path) -> Cost:
    def read() -> None:
        with Reader() as reader:
            reader.read(path.read_bytes(), path.name, ocr=True)

    return measured(read)


def call_case(name: str, folder: Path) -> Cost:
    from memory_rag import Memory

    with Memory(folder / "store") as memory:
        return measured(lambda: CALLS_PAST_A_LIMIT[name](memory))


def in_fresh_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def cost_of(function: Callable[..., Cost], *arguments: object) -> Cost:
    try:
        return in_fresh_process(function, *arguments)
    except (BrokenExecutor, MemoryError):
        return Cost("stopped by the cap on time or memory", TIME_CAP, MEMORY_CAP / 1e6)


def file_cost(path: Path, scale: int | None = None) -> Cost:
    in_fresh_process(write_case, path, scale)  # Apart, so that making the file is not measured.
    return cost_of(read_case, path)


def report_refusal(name: str, cost: Cost) -> bool:
    passed = cost.outcome.startswith(("too_large", "refused")) and cost.seconds < QUICK_SECONDS
    print(f"{'ok' if passed else 'FAIL':4} {name:30} {cost.seconds:5.2f} s {cost.megabytes:5.0f} MB  {cost.outcome}")
    return passed


def report_growth(name: str, small: Cost, large: Cost) -> bool:
    growth = max(large.seconds / max(small.seconds, 0.02), large.megabytes / small.megabytes)
    passed = small.outcome == large.outcome == "accepted" and growth < MAX_GROWTH
    print(
        f"{'ok' if passed else 'FAIL':4} {name:30} {small.seconds:5.2f} s -> {large.seconds:5.2f} s"
        f" {small.megabytes:5.0f} MB -> {large.megabytes:4.0f} MB  {large.outcome}"
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("word", nargs="?", default="", help="run only the cases with this in their name")
    word = parser.parse_args().word
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        print(f"Past a limit (caps: {MEMORY_CAP / 1e9:.0f} GB, {TIME_CAP} s)")
        results = [report_refusal(name, file_cost(folder / name)) for name in PAST_A_LIMIT if word in name]
        results += [
            report_refusal(name, cost_of(call_case, name, folder)) for name in CALLS_PAST_A_LIMIT if word in name
        ]
        print("\nA large file, and one of ten times its size")
        for name in (name for name in GROWING if word in name):
            results.append(report_growth(name, file_cost(folder / name, 1), file_cost(folder / name, 10)))
    print(f"\n{sum(results)} of {len(results)} cases passed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
