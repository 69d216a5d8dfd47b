"""What every service runs inside: its connection, logs, metrics, health endpoints and restarts."""
