"""The ledger, which is the only truth, and the two indexes that follow it."""
