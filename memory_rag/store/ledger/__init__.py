"""The ledger, the store's source of truth: its tables, and all the SQL that reads and writes them."""
