"""From a question to passages. Start with search.py."""
