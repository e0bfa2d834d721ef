"""An experiment's charts. Each is a record, which Plotly draws on pages and plain SVG draws in files."""
