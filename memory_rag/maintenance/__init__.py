"""Looking after a store: checking, re-embedding, exporting and importing."""
