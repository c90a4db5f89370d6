"""Short-term memory: conversations, the context window and summaries."""
