"""Progress bars, on stderr."""

import sys
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm


def progress_bar(what: str, total: int | None, unit: str, shown: bool) -> "tqdm[NoReturn]":
    """A bar with rate and time left. It stays away from quick work, and is sparing when stderr is a log."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr is not None and sys.stderr.isatty() else 5.0
    return tqdm(
        desc=what, total=total, unit=f" {unit}s", disable=not shown, delay=0.5, mininterval=interval, leave=False
    )
