"""The ready profiles, which `abplatform new --change` writes out."""
