"""The row reader, which is slow and defines what every cell means."""
