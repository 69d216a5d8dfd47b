"""NATS and JetStream primitives that stay exact through crashes and rivals. They know nothing of pods."""
