"""Any sentence-transformers model as an embedder."""

import functools
import importlib.util
import json
import re
import threading
from os import PathLike
from pathlib import Path

import numpy as np

from memory_rag.checks import expanded
from memory_rag.errors import EmbedderError, missing_extra
from memory_rag.models.embedder import Vectors, card_prefixes, cores
from memory_rag.models.sentence_bert import SentenceBert, UnsupportedModelError

_IMPLICIT = re.compile(r"\be5\b(?!.*instruct)|\bbge\b.*\ben\b")  # Stores do not record the prefixes of these models.
_TRANSLATIONS = (
    ("The dog sleeps in the garden.", "Tomorrow it will rain heavily.", "My sister bought a red car."),
    ("A puppy is napping on the lawn.", "A downpour is forecast.", "She purchased a crimson vehicle."),
    ("Собака спит в саду.", "Завтра будет сильный дождь.", "Моя сестра купила красную машину."),
    ("狗在花园里睡觉。", "明天会下大雨。", "我姐姐买了一辆红色的汽车。"),
    ("Der Hund schläft draußen.", "Morgen regnet es kräftig.", "Meine Schwester hat einen roten Wagen gekauft."),
    ("Le chien dort dans le jardin.", "Demain il pleuvra beaucoup.", "Ma sœur a acheté une voiture rouge."),
)
"""Three sentences, the same in other English words, and the same in other languages."""

_lock = threading.RLock()  # Their tokenizers change their own settings on each call.


class SentenceTransformerEmbedder:
    """Any sentence-transformers model, by hub name or folder.

    BERT models run in the base install. Other architectures, and a GPU, need the sentence-transformers extra.
    The prefixes default to those that the model's card asks for, or to the prompts in its configuration.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        *,
        device: str | None = None,
        query_prefix: str | None = None,
        passage_prefix: str | None = None,
        min_similarity: float | None = None,
    ) -> None:
        folder = expanded(model)
        short = "/" not in str(model)
        self.name = (
            str(folder.resolve()) if folder.is_dir() else f"sentence-transformers/{model}" if short else str(model)
        )
        self.device = device
        self._english_only: bool | None = None
        card = None if _IMPLICIT.search(self.name.lower().rpartition("/")[2]) else card_prefixes(self.name)
        self.query_prefix = card[0] if card and query_prefix is None else query_prefix
        self.passage_prefix = card[1] if card and passage_prefix is None else passage_prefix
        self.min_similarity = min_similarity

    @property
    def english_only(self) -> bool:
        """Whether it matches English sentences to their paraphrases far better than to any of their translations."""
        if self._english_only is None:
            english, *others = (self.embed_documents(list(sentences)) for sentences in _TRANSLATIONS)
            paraphrases, *translations = (_margin(english, other) for other in others)
            self._english_only = max(translations) < 0.8 * paraphrases
        return self._english_only

    def fits(self, text: str) -> bool:
        return not self._model.window or len(self._model.tokens(self._prefixes[1] + text)) <= self._model.window

    def embed_documents(self, texts: list[str]) -> Vectors:
        return self._model.embed(texts, self._prefixes[1])

    def embed_query(self, text: str) -> Vectors:
        vector: Vectors = self._model.embed([text], self._prefixes[0])[0]
        return vector

    @property
    def _model(self) -> "SentenceBert | _InLibrary":
        with _lock:
            return _load(self.name, self.device)

    @property
    def _prefixes(self) -> tuple[str, str]:
        declared, implicit = self._model.prompts, _IMPLICIT.search(self.name.lower().rpartition("/")[2])
        query, passage = (implicit and card_prefixes(self.name)) or ("", "")
        query = declared.get("query") or query
        passage = declared.get("document") or declared.get("passage") or passage
        return (
            query if self.query_prefix is None else self.query_prefix,
            passage if self.passage_prefix is None else self.passage_prefix,
        )


def brings_code(name: str) -> bool:
    """Whether loading this model could run code that comes with it. The library trusts any local folder."""
    folder = Path(name)
    try:
        listed = folder / "modules.json"
        kinds = [module["type"] for module in json.loads(listed.read_bytes())] if listed.exists() else []
        return any(folder.rglob("*.py")) or not all(
            re.fullmatch(r"sentence_transformers(\.\w+)+", one) for one in kinds
        )
    except (OSError, ValueError, LookupError, TypeError):
        return True


def _margin(these: Vectors, those: Vectors) -> float:
    """How much closer each vector is to its own counterpart than to the others."""
    cosines = these @ those.T / np.outer(np.linalg.norm(these, axis=1), np.linalg.norm(those, axis=1))
    return float(np.diag(cosines).mean() - cosines.mean())


class _InLibrary:
    """A model that sentence-transformers runs, with the members of `SentenceBert`."""

    def __init__(self, name: str, device: str | None) -> None:
        import sentence_transformers
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        torch.set_num_threads(min(torch.get_num_threads(), cores()))
        on_cpu = (device or sentence_transformers.util.get_device_name()) == "cpu"  # Most only emulate 16-bit numbers.
        build = functools.partial(
            sentence_transformers.SentenceTransformer,
            name,
            device=device,
            model_kwargs={"dtype": torch.float32} if on_cpu else None,
        )
        try:
            self._model = build(local_files_only=True)
        except (OSError, ValueError):
            self._model = build()
        self.prompts: dict[str, str] = self._model.prompts
        self.window = callable(self._model.tokenizer) and self._model.max_seq_length  # A static model reads any length.

    def tokens(self, text: str) -> list[int]:
        with _lock:
            return list(self._model.tokenizer(text, verbose=False)["input_ids"])

    def embed(self, texts: list[str], prefix: str) -> Vectors:
        with _lock:
            return np.asarray(self._model.encode(texts, prompt=prefix, show_progress_bar=False), dtype=np.float32)


@functools.cache
def _load(name: str, device: str | None) -> SentenceBert | _InLibrary:
    """The library is used where it is installed, since it can use a GPU."""
    try:
        if importlib.util.find_spec("sentence_transformers"):
            return _InLibrary(name, device)
        if device not in (None, "cpu"):
            raise UnsupportedModelError
        return SentenceBert(name)
    except UnsupportedModelError:
        raise EmbedderError(str(missing_extra(f"The model {name}", "sentence-transformers"))) from None
    except Exception as error:  # The hub client, transformers and torch each have their own errors.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise EmbedderError(f"Could not load the model {name}. Check its name and the network: {cause}") from error
