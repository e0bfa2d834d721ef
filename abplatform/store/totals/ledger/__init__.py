"""The ledger as stored totals. A session is traced whole, over all its days, whenever any of it changes."""
