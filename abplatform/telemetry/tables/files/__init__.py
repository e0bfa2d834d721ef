"""Each file format, opened as a `Table` of cells."""
