"""The bill by its causes, and what could be saved."""
