"""Sessions in words and pictures."""
