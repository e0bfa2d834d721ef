"""The examples, which `abplatform tutorial` writes out."""
