"""OpenTelemetry requests turned into events, with a small adapter for each agent."""
