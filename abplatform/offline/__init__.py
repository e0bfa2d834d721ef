"""Benchmarks that come before users: paired comparisons, and running them."""
