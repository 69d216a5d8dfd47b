"""What Kubernetes' admission plugins and controllers would make of manifests."""
