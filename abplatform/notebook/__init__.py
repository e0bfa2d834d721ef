"""Results, frames and figures for notebooks."""
