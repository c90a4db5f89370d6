"""The agent: one loop over a conversation, a memory, tools and a chat model."""
