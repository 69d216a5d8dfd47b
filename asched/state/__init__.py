"""LOG's records, and the cluster's state as a deterministic fold over them."""
