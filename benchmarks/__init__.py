"""Measurements of memory_rag. Run them from the root of the checkout; they are not part of the package."""
