"""The column reader, which is fast and asks the row reader about each distinct value only once."""
