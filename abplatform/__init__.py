"""Online A/B tests for AI coding agents."""
