"""Usage tables (CSV, JSON Lines, Parquet) turned into events."""
