"""All that touches NATS."""
