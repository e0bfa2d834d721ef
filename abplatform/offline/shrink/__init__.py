"""Shorten a prompt without breaking what a benchmark checks."""
