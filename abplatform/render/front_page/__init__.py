"""The list of experiments, what shipped changes have saved, and the first steps."""
