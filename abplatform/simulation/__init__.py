"""A simulated team that uses a coding agent, and the demo's story."""
