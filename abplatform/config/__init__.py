"""Typed definitions, read from files and settings."""
