"""Speed and memory at scale, each figure beside its baseline."""
