"""Charts. An experiment's are records, which Plotly draws on pages and plain SVG draws in files."""
