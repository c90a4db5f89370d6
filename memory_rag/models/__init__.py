"""Everything that talks to a model: embedders, the reranker and the chat client."""
