"""LangChain on Chroma, as in its semantic search tutorial."""

from pathlib import Path
from types import SimpleNamespace

from langchain_chroma import Chroma
from langchain_huggingface import HuggingFaceEmbeddings

from benchmarks.speed.protocol import MODEL, PASSAGE_SIZE, Embed, K


class Side:
    def __init__(self, store: Path, synthetic: Embed | None) -> None:
        self._store = str(store)
        self._embeddings = HuggingFaceEmbeddings(model_name=MODEL, model_kwargs={"device": "cpu"})
        if synthetic:
            self._embeddings = SimpleNamespace(
                embed_documents=lambda texts: synthetic(texts).tolist(), embed_query=self._embeddings.embed_query
            )
        self._chroma = Chroma("passages", self._embeddings, persist_directory=self._store)

    def ingest(self, folder: Path) -> int:
        from langchain_text_splitters import RecursiveCharacterTextSplitter  # A search should not pay for it.

        files = sorted(folder.rglob("*.txt"))
        splitter = RecursiveCharacterTextSplitter(chunk_size=PASSAGE_SIZE, chunk_overlap=0)
        passages = splitter.create_documents(
            [file.read_text(encoding="utf-8") for file in files], [{"source": file.name} for file in files]
        )
        # Unlike add_documents, this keeps within Chroma's batch cap.
        Chroma.from_documents(passages, self._embeddings, collection_name="passages", persist_directory=self._store)
        return len(passages)

    def passages(self) -> int:
        return int(self._chroma._collection.count())

    def search(self, question: str) -> int:
        return len(self._chroma.similarity_search(question, k=K))

    def close(self) -> None:
        """Chroma has written everything already."""
