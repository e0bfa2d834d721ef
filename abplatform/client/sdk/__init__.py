"""The Python SDK: `Client`, its sessions, and the threads that follow flags and send events."""
