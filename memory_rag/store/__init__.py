"""The ledger, a SQL database that is the source of truth, and the keyword and vector indexes built from it."""
