"""The statistical tests. Pure functions: no database, clock or settings."""
