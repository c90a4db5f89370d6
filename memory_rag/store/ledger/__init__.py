"""The ledger, which is the only truth: its tables, and all the SQL that reads and writes them."""
