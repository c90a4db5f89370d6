"""How one file is read, with all that it contains."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from memory_rag.ingest.readers.limits import MAX_NESTING, MAX_PARTS, MAX_UNPACKED_BYTES, check_limit

OnScan = Callable[[int, int], None]


@dataclass
class Unpacked:
    """What has come out of a file's archives so far. Archives within it count against the same limits."""

    files: int = 0
    size: int = 0

    def add(self, files: int, size: int) -> None:
        check_limit(self.files + files, MAX_PARTS, "parts")
        check_limit(self.size + size, MAX_UNPACKED_BYTES, "bytes when unpacked")
        self.files, self.size = self.files + files, self.size + size


@dataclass(frozen=True)
class Reading:
    encoding: str | None = None
    """For text that has no byte-order mark, is not valid UTF-8 and does not declare its own."""
    ocr: bool = False
    on_scan: OnScan = lambda done, total: None
    """Told before each scanned page how many of how many are done."""
    depth: int = 0
    """The messages and archives that the file lies in."""
    unpacked: Unpacked = field(default_factory=Unpacked)

    def deeper(self) -> "Reading":
        check_limit(self.depth + 1, MAX_NESTING, "levels of archives and attached messages")
        return replace(self, depth=self.depth + 1)
