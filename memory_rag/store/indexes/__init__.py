"""What a search reads: Chroma, tantivy and arrays in memory. All follow the ledger, and can be rebuilt from it."""
