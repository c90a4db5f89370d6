"""Model files from the Hugging Face hub. What is cached loads with no network call."""

import logging
import os
from pathlib import Path

from memory_rag.errors import EmbedderError

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

log = logging.getLogger(__name__)


def model_file(repository: str, name: str, *, again: bool = False) -> Path:
    """The file's place in the hub's cache. It is downloaded if it is missing, or `again` because it is damaged."""
    cached = None if again else _cached(repository, name)
    if cached:
        return cached
    from huggingface_hub import hf_hub_download

    log.info("Downloading %s of %s", name, repository)
    try:
        return Path(hf_hub_download(repository, name, force_download=again))
    except Exception as error:  # The hub client raises its HTTP library's errors as well as its own.
        raise EmbedderError(
            f"Could not download {name} of {repository} from the Hugging Face hub ({type(error).__name__}). "
            "Check the network and try again, or search by keyword only: embedder=None, --embedder none."
        ) from error


def _cached(repository: str, name: str) -> Path | None:
    # Reads the documented cache layout: importing the hub client would add a third of a second to each start.
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    cache = Path(os.environ.get("HF_HUB_CACHE") or Path(home, "hub")).expanduser()
    folder = cache / f"models--{repository.replace('/', '--')}"
    try:
        path = folder / "snapshots" / (folder / "refs" / "main").read_text().strip() / name
    except OSError:
        return None
    return path if path.is_file() else None
