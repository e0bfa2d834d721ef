"""Words, tables and charts, shared by the terminal, the pages, alerts and notebooks."""

SIMULATED = "Simulated data: no real users or costs."
