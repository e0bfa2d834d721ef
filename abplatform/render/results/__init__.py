"""An experiment's or a benchmark's results, in the words and rows that every surface shows."""
