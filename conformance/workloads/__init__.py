"""Compares `asched simulate` with the API server, kube-controller-manager and kube-scheduler together."""
