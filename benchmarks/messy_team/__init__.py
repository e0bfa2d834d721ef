"""How often a simulated team with messy data ships, or stops, a variant whose true effect is known."""
