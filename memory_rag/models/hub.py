"""A model's files: from a folder, or from the Hugging Face hub through its usual cache."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from memory_rag.checks import expanded
from memory_rag.errors import ModelError

Loaded = TypeVar("Loaded")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelFiles:
    repository: str
    """A name on the hub, or a folder's absolute path."""
    revision: str = "main"

    def cached(self, name: str) -> Path | None:
        """With no network call. It reads the documented cache layout, since the hub's client is slow to import."""
        folder = Path(self.repository)
        if not folder.is_absolute():
            home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
            cache = expanded(os.environ.get("HF_HUB_CACHE") or Path(home, "hub"))
            model = cache / f"models--{self.repository.replace('/', '--')}"
            branch = model / "refs" / self.revision
            folder = model / "snapshots" / (branch.read_text().strip() if branch.is_file() else self.revision)
        return path if (path := folder / name).is_file() else None

    def path(self, name: str, *, again: bool = False) -> Path:
        """The file is downloaded, with a progress bar, if it is missing, or `again` because it is damaged."""
        if not again and (cached := self.cached(name)):
            return cached
        if Path(self.repository).is_absolute():
            raise ModelError(f"{Path(self.repository, name)} is missing or damaged.")
        from huggingface_hub import hf_hub_download

        log.info("Downloading %s of %s", name, self.repository)
        try:
            return Path(hf_hub_download(self.repository, name, revision=self.revision, force_download=again))
        except Exception as error:  # The hub client raises its HTTP library's errors as well as its own.
            raise ModelError(
                f"Could not download {name} of {self.repository} from the Hugging Face hub ({type(error).__name__}). "
                "Check the network and try again."
            ) from error

    def load(self, name: str, loader: Callable[[str], Loaded], *, again: bool = False) -> Loaded:
        path = self.path(name, again=again)
        try:
            return loader(str(path))
        except Exception as error:  # The loaders have no error class for a damaged file.
            if again:
                raise ModelError(f"{path} cannot be loaded, even after downloading it again: {error}") from error
        return self.load(name, loader, again=True)
