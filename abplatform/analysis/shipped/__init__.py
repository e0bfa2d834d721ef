"""What shipped changes have saved, all together."""
