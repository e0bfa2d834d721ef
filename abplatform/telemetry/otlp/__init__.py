"""OpenTelemetry requests turned into events. Each agent's adapter is in `abplatform.agents`."""
