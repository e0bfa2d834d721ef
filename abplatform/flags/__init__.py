"""Who gets which variant. Pure functions: no database, clock or settings."""
