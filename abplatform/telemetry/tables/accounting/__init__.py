"""Which rows and columns count, and what the cost of the others adds up to."""
