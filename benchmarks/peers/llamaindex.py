"""LlamaIndex on Chroma, as in its guide to storing an index."""

import os
from pathlib import Path

import chromadb
from llama_index.core import SimpleDirectoryReader, VectorStoreIndex
from llama_index.core.node_parser import SentenceSplitter
from llama_index.embeddings.huggingface import HuggingFaceEmbedding
from llama_index.vector_stores.chroma import ChromaVectorStore

from benchmarks.speed.protocol import MODEL, PASSAGE_SIZE, Embed, K


class Side:
    def __init__(self, store: Path, synthetic: Embed | None) -> None:
        self._synthetic = synthetic
        self._collection = chromadb.PersistentClient(store).get_or_create_collection("passages")
        model = HuggingFaceEmbedding(model_name=MODEL, device="cpu", cache_folder=os.environ["HF_HUB_CACHE"])
        self._index = VectorStoreIndex.from_vector_store(ChromaVectorStore(self._collection), embed_model=model)
        self._retriever = self._index.as_retriever(similarity_top_k=K)

    def ingest(self, folder: Path) -> int:
        # By default each passage is embedded with its file's whole path, which is work that the others are spared.
        reader = SimpleDirectoryReader(
            folder, recursive=True, exclude_hidden=False, file_metadata=lambda path: {"file_name": Path(path).name}
        )
        # With `list` as the tokenizer, the size is in characters.
        splitter = SentenceSplitter(chunk_size=PASSAGE_SIZE, chunk_overlap=0, tokenizer=list)
        nodes = splitter.get_nodes_from_documents(reader.load_data())
        if self._synthetic:
            for node, vector in zip(nodes, self._synthetic([node.get_content() for node in nodes]), strict=True):
                node.embedding = vector.tolist()
        self._index.insert_nodes(nodes)
        return len(nodes)

    def passages(self) -> int:
        return int(self._collection.count())

    def search(self, question: str) -> int:
        return len(self._retriever.retrieve(question))

    def close(self) -> None:
        """Chroma has written everything already."""
