"""From a folder to the store: walking, reading and syncing."""
