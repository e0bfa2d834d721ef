"""The bill traced to its causes, from counts alone. It knows no database and no clock."""
