"""From stored totals to effects, health and a verdict."""
