"""Usage, the bill by its causes, and what to test next."""
