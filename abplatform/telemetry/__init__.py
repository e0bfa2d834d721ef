"""Outside formats turned into events, and the price of a call."""
