"""One way to store and search."""

from dataclasses import dataclass
from typing import get_args

from memory_rag.checks import MIN_PASSAGE_SIZE, checked_count, checked_name
from memory_rag.errors import InputError
from memory_rag.models import embedder_specs, minilm
from memory_rag.models.embedder_specs import spec_of
from memory_rag.records import Mode
from memory_rag.text import chunking


@dataclass(frozen=True, kw_only=True)
class Config:
    """The options of `Memory` and `Memory.search` that can be compared, with the same defaults."""

    mode: Mode = "hybrid"
    embedder: embedder_specs.Choice = minilm.NAME
    passage_size: int | None = None
    rerank: bool = False
    name: str | None = None
    """What reports call it. By default, the options that differ from the defaults."""

    def __post_init__(self) -> None:
        if self.mode not in get_args(Mode):
            raise InputError(f"mode must be one of {', '.join(get_args(Mode))}, not {self.mode!r}.")
        if self.mode == "vector" and self.embedder is None:
            raise InputError("mode='vector' needs an embedder.")
        if self.passage_size is not None:
            checked_count(self.passage_size, "passage_size", MIN_PASSAGE_SIZE)
        if self.name is not None:
            checked_name(self.name, "name")


def settings(config: Config) -> dict[str, str | int | bool | None]:
    """The options as plain values, with the defaults filled in."""
    model = embedder_specs.chosen(config.embedder)
    return {
        "mode": config.mode,
        "embedder": embedder_specs.described(model.name, spec_of(model)) if model else None,
        "passage_size": config.passage_size or chunking.DEFAULT_PASSAGE_SIZE,
        "rerank": config.rerank,
    }


def name_of(config: Config) -> str:
    defaults = settings(Config())
    changed = [
        f"{key}={value if isinstance(value, str) else str(value).lower()}"
        for key, value in settings(config).items()
        if value != defaults[key]
    ]
    return config.name or ",".join(changed) or "default"
