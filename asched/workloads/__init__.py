"""What Kubernetes' admission plugins and controllers would make of manifests. It is all functions of manifests."""
