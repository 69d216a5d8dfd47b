"""Kubernetes objects, reduced to what placement reads. `parse` makes them from manifests."""
