"""What Kubernetes' controllers would create: the pods of workloads, the pods of new nodes, and those nodes."""
