"""Example definitions, shipped in the package for `init` and `demo`."""
